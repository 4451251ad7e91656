import json

import pytest

from ctxfold import ContextManager
from tests.analysis.command import ctxfold
from tests.analysis.logs import pi, saved
from tests.support import Call, Conversation, png, prose


def inspected(folder, log):
    return json.loads(ctxfold("inspect", saved(folder, log), "--json")[1])


def test_the_kinds_add_up_to_the_count_and_to_all_that_was_sent(dialect, tmp_path):
    request = Conversation(dialect).user("Go.", images=[png()]).work(5, thinking="Let me see.").request()
    found = inspected(tmp_path, request)
    kinds = {one["name"] for one in found["kinds"]}
    assert kinds >= {"system prompt", "user requests", "tool calls", "tool results", "reasoning", "media"}
    assert found["tokens"] == pytest.approx(ContextManager().count(request), abs=len(kinds))
    assert sum(one["sent"] for one in found["kinds"]) == pytest.approx(sum(found["growth"]), abs=2 * len(kinds))


def test_it_finds_the_largest_item_and_the_files_read_again(dialect, tmp_path):
    log = Conversation(dialect).user("Go.").assistant("", Call("bash", {"command": "make"}, prose(900)))
    for output in (prose(100), prose(100), prose(100, seed=1)):
        log.assistant("", Call("read", {"path": "src/app.py"}, output))
    found = inspected(tmp_path, log.request())
    assert (found["largest"][0]["label"], found["largest"][0]["call"]) == ("bash make", 1)
    assert [one["name"] for one in found["results_by_tool"]] == ["bash", "read"]
    assert [(one["path"], one["reads"], one["identical"]) for one in found["repeated_reads"]] == [("src/app.py", 3, 1)]


def test_it_shows_the_recorded_cache_hits_and_cost(tmp_path):
    _, out, _ = ctxfold("inspect", saved(tmp_path, pi()))
    assert all(words in " ".join(out.split()) for words in ("cache 1,800 90.0%", "$0.500 as logged", "not in the log"))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_text_from_the_log_cannot_steer_the_terminal(encoding, tmp_path):
    nasty = "[red]\x1b[2J\x9b\u202e队"
    log = Conversation("chat", model=nasty).user(nasty).assistant(nasty, Call(nasty, {"path": nasty}, nasty))
    for command in ("inspect", "replay"):
        code, out, err = ctxfold(command, saved(tmp_path, log.request(), "\x1b[2J"), encoding=encoding)
        assert code == 0 and "[red]\\x1b[2J" in out and not set(out + err) & set("\x1b\x9b\u202e")
