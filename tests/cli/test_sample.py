import json
import re

import toktok

from ctxfold.cli.sample import conversation

MESSAGES = conversation()["messages"]
CALLS = [
    (call["function"]["name"], json.loads(call["function"]["arguments"]), MESSAGES[at + 1]["content"])
    for at, message in enumerate(MESSAGES)
    for call in message.get("tool_calls", ())
]


def test_it_is_the_same_whatever_an_earlier_caller_did_to_it():
    first = conversation()
    before = json.dumps(first)
    first["messages"].clear()
    first["tools"][0]["function"]["parameters"]["properties"].clear()
    assert json.dumps(conversation()) == before


def test_it_is_long_enough_to_need_folding():
    text = "\n".join([message["content"] or "" for message in MESSAGES] + [json.dumps(call[1]) for call in CALLS])
    assert len(MESSAGES) >= 70
    assert 27_000 < toktok.batch_count([text], "o200k_base")[0] < 33_000


def test_every_call_fits_a_declared_tool_and_is_answered_at_once():
    declared = {
        tool["function"]["name"]: tool["function"]["parameters"]["required"] for tool in conversation()["tools"]
    }
    assert {name: list(arguments) for name, arguments, _ in CALLS} == declared
    asked = {call["id"]: at + 1 for at, message in enumerate(MESSAGES) for call in message.get("tool_calls", ())}
    assert asked == {message["tool_call_id"]: at for at, message in enumerate(MESSAGES) if message["role"] == "tool"}


def test_edits_apply_to_what_was_read_and_show_in_later_reads():
    known = {}
    for name, arguments, output in CALLS:
        if name == "read_file":
            text = re.sub(r"(?m)^ *\d+\t", "", output)
            assert known.setdefault(arguments["path"], text) == text
        elif name == "edit_file":
            path = arguments["path"]
            assert known[path].count(arguments["old"]) == 1
            known[path] = known[path].replace(arguments["old"], arguments["new"])
            compile(known[path], path, "exec")


def test_it_ends_on_one_failing_test():
    assert MESSAGES[-1]["role"] == "tool"
    assert " 1 failed, " in MESSAGES[-1]["content"]
