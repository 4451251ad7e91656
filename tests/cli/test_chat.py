import json
import sys

import pytest

from ctxfold.cli import main
from ctxfold.cli._folder import Folder
from ctxfold.testing import FakeProvider, Refusal, Reply
from tests.support import MODELS, prose, text_of


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    for name in (
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, typed=()):
        lines = iter(typed)

        def type_line(prompt):
            print(prompt)
            if not isinstance(line := next(lines, EOFError()), str):
                raise line
            return line

        monkeypatch.setattr("builtins.input", type_line)
        monkeypatch.setattr(sys, "argv", ["ctxfold", *arguments])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code or 0, *capsys.readouterr()

    return run


def test_it_runs_past_a_small_window_and_each_command_works(run, dialect, tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.txt").write_text(f"{prose(120, number)}\nneedle_{number} is here\n{prose(120, 9)}")
    reads = iter(range(8))

    def model(body):
        number = next(reads, None) if body.get("tools") else None
        return "All read." if number is None else Reply(calls=[("read", {"path": f"{number}.txt"})])

    typed = ["/summary", "Read each file.", "/compact needles", "/context", "/recall needle_0", "/summary", "/what"]
    with FakeProvider(2_048, replies=model) as provider:
        options = ["--url", provider.url, "--model", "local", "--dialect", dialect, "--window", "2048"]
        code, out, _ = run("chat", *options, "--policy", "large", typed=[*typed, "/clear", "Anew.", "/exit", "Unsent"])
    assert code == 0 and not provider.refusals and "error:" not in out
    for shown in ("Nothing has", "folded to", "checkpoint", "tokens in", "needle_0 is", "Main task", "/exit"):
        assert shown in out
    assert "Anew." in (last := text_of(provider.requests[-1])) and "Read each" not in last
    assert out.count("[0%] >") == 3 and out.count(" tokens of 1,639") == 2


def test_a_session_is_private_holds_no_key_and_resumes(run, dialect, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY" if dialect == "anthropic" else "OPENAI_API_KEY", "sk-very-secret")
    with FakeProvider(replies=["First answer."]) as provider:
        options = ["chat", "--url", provider.url + "/v1", "--session", "talk.json"]
        run(*options, "--model", MODELS[dialect], "--dialect", dialect, typed=["First question."])
        run(*options, typed=["Second question."])
    assert "First answer." in text_of(provider.requests[1]) and provider.requests[1]["model"] == MODELS[dialect]
    for file in tmp_path.iterdir():
        assert file.stat().st_mode & 0o077 == 0 and b"very-secret" not in file.read_bytes()
    assert json.loads(run("inspect", "talk.json", "--json")[1])["messages"] == 4


def test_the_folders_instructions_skills_and_subagents_are_used(run, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Prefer tabs.")
    for kind in ("skills", "agents"):
        (tmp_path / ".claude" / kind).mkdir(parents=True)
        (tmp_path / ".claude" / kind / "one.md").write_text(f"---\ndescription: From {kind}\n---\nBody.")
    with FakeProvider() as provider:
        run("chat", "--url", provider.url, "--model", "gpt-5", typed=["Hello."])
    assert all(text in str(provider.requests[0]) for text in ("Prefer tabs.", "From skills", "From agents"))


def test_errors_and_interrupts_end_only_a_turn_and_text_stays_text(run, tmp_path, monkeypatch):
    def grep(self, text: str):
        raise KeyboardInterrupt

    monkeypatch.setattr(Folder, "grep", grep)
    (tmp_path / "a").write_text(steering := "\x1b]0;title\x07\x9b2J[red]x[/red]")
    calls = [("read", {"path": "a"}), ("grep", {"text": "x"})]
    with FakeProvider(replies=[Refusal(steering), Reply(steering, calls), "Still here."]) as provider:
        typed = ["One.", KeyboardInterrupt(), "Two.", "Three."]
        code, out, _ = run("chat", "--url", provider.url, "--model", "gpt-5", typed=typed)
    assert code == 0 and out.count("Stopped.") == 2 and "Still here." in out
    assert out.count("[red]x[/red]") >= 3 and not set(out) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("", "--model"),
        ("--model m", "OPENAI_API_KEY"),
        ("--model claude-opus-5-5", "ANTHROPIC_API_KEY"),
        ("--model m --url localhost", "http://"),
        ("--model m --dialect x", "--dialect must"),
        ("--model m --session other.json", "would overwrite"),
        ("--model m --session no/talk.json", "not a folder"),
    ],
)
def test_a_bad_start_is_one_line(run, tmp_path, options, why):
    (tmp_path / "other.json").write_text('{"messages": [{"role": "user", "content": "Hi"}]}')
    code, _, err = run("chat", *options.split())
    assert code == 1 and why in err and err.count("\n") == 1


def test_a_missing_sdk_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with FakeProvider() as provider:
        code, _, err = run("chat", "--model", "m", "--url", provider.url)
    assert code == 1 and "pip install '.[chat]'" in err and err.count("\n") == 1


def test_the_file_tools_stay_inside_the_folder(tmp_path):
    (root := tmp_path / "root" / "src").mkdir(parents=True)
    (tmp_path / "secret.py").write_text("key = 1")
    (root / "a.py").write_text("Key = 2\n" + "x\n" * 600)
    (root / ".env").write_text("key = 3")
    (root / "link.py").symlink_to(tmp_path / "secret.py")
    (root / "up").symlink_to(tmp_path)
    folder = Folder(root.parent)
    for path in ("../secret.py", str(tmp_path / "secret.py"), "src/link.py", "src/up/secret.py"):
        with pytest.raises(PermissionError):
            folder.read(path)
    assert (folder.glob("*.py"), folder.grep("key")) == ("src/a.py", "src/a.py:1:Key = 2")
    assert folder.glob("../*") == "Nothing matches." and folder.grep("x").endswith("narrow the search)")
    assert folder.read("src/a.py").endswith("line 501 of 601)") and folder.read("src/a.py", 601) == "x"


def test_compact_folds_at_once_and_the_fold_outlives_the_program(run):
    with FakeProvider(replies=[prose(900, number) for number in range(4)]) as provider:
        options = ["chat", "--url", provider.url, "--model", "gpt-5", "--window", "20000", "--session", "talk.json"]
        out = run(*options, typed=["One.", "Two.", "Three.", "Four.", "/compact the queue"])[1]
        run(*options, typed=["Five."])
    assert "compact() was called" in out and "the queue" in text_of(provider.requests[4])
    assert "<ctxfold-checkpoint>" in text_of(provider.requests[-1])
