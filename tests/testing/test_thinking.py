import copy

import pytest

from ctxfold.testing import FakeProvider, Refusal, Reply

DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BETA = {"Anthropic-Beta": "another-beta, thinking-binding-controls-2026-08-01"}
STALE = "bound to a different conversation"


class Session:
    """Three tool rounds, each of which began with thinking."""

    def __init__(self, model="claude-opus-5-5"):
        self.provider = FakeProvider(replies=lambda body: Reply("Next", [("read", {"n": 1})], thinking=" hm" * 50))
        self.messages, self.tools = [{"role": "user", "content": "Go"}], [{"name": "read"}, {"name": "write"}]
        self.body = {"model": model, "max_tokens": 99, "system": "Help", "tools": self.tools, "messages": self.messages}
        for _ in range(3):
            self.step()

    def send(self, headers=None, **rest):
        return self.provider.send(self.body | rest, dialect="anthropic", headers=headers)

    def step(self, headers=None, **rest):
        response = self.send(headers, **rest)
        result = {"type": "tool_result", "tool_use_id": response["content"][-1]["id"], "content": "Text"}
        self.messages += [{"role": "assistant", "content": response["content"]}, {"role": "user", "content": [result]}]
        return response

    def blocks(self, index):
        return self.messages[index]["content"]


EDITS = {
    "trimmed result": lambda s: s.blocks(2)[0].update(content="T"),
    "changed input": lambda s: s.blocks(1)[2].update(input={}),
    "sliding window": lambda s: s.messages.__delitem__(slice(1, 3)),
    "changed system": lambda s: s.body.update(system="Hinder"),
    "added tool": lambda s: s.tools.append({"name": "recall"}),
    "thinking gone from the middle": lambda s: s.blocks(3).pop(0),
}
NOT_EDITS = {
    "marker": lambda s: s.blocks(2)[0].update(cache_control={"type": "ephemeral"}),
    "text block for a string": lambda s: s.blocks(2)[0].update(content=[{"text": " Text\n", "type": "text"}]),
    "reordered tools": lambda s: s.tools.reverse(),
    "deferred tool": lambda s: s.tools.append({"name": "recall", "defer_loading": True}),
    "settings": lambda s: s.body.update(model="claude-fable-5-1", max_tokens=98, tool_choice={"type": "auto"}),
    "thinking gone from the front": lambda s: s.blocks(1).pop(0),
    "thinking gone from the back": lambda s: s.blocks(5).pop(0),
    "all thinking gone": lambda s: [s.blocks(index).pop(0) for index in (1, 3, 5)],
}


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_makes_later_thinking_stale(edit, recorded):
    session = Session()
    if recorded:
        session.provider = FakeProvider()
        session.send()
    EDITS[edit](session)
    with pytest.raises(Refusal, match=STALE):
        session.send()


@pytest.mark.parametrize("change", NOT_EDITS)
def test_other_changes_leave_it_valid(change):
    session = Session()
    NOT_EDITS[change](session)
    session.step()
    session.step()


@pytest.mark.parametrize("model", ["claude-opus-5", "claude-fable-5", "claude-mythos-5-1", "claude-sonnet-4-20250514"])
def test_other_models_do_not_bind(model):
    Session(model).send(system="Hinder")


def test_removed_thinking_cannot_come_back():
    session = Session()
    first = session.blocks(1).pop(0)
    session.step()
    session.blocks(1).insert(0, first)
    with pytest.raises(Refusal, match=f"messages.7.content.0.*{STALE}"):
        session.send()


def test_drop_block_drops_stale_thinking_unbilled_and_keeps_new_thinking():
    session = Session()
    before = session.send()["usage"]["input_tokens"]
    EDITS["trimmed result"](session)
    with pytest.raises(Refusal, match="Extra inputs"):
        session.send(thinking=DROP)
    first, second = session.step(BETA, thinking=DROP), session.step(BETA, thinking=DROP)
    assert first["usage"]["input_tokens"] < before - 100
    for response in (first, second):
        paths = [entry["path"] for entry in response["input_transformations"]]
        assert paths == ["messages.3.content.0", "messages.5.content.0"]


def test_the_latest_thinking_cannot_be_edited_or_partly_dropped():
    session = Session("claude-opus-4-6")
    session.blocks(5).insert(0, {"type": "redacted_thinking", "data": "sealed"})
    session.provider = FakeProvider()
    session.send()
    for edit in (lambda blocks: blocks.pop(0), lambda blocks: blocks[1].update(thinking="")):
        messages = copy.deepcopy(session.messages)
        edit(messages[5]["content"])
        with pytest.raises(Refusal, match="cannot be modified"):
            session.send(messages=messages)


def test_on_demand_compaction_keeps_the_tails_thinking_valid():
    session, beta = Session(), {"anthropic-beta": "compact-2026-09-04"}
    response = session.send(beta, messages=session.messages[:3], compaction={"type": "summarize"})
    summary = {"role": "assistant", "content": response["content"]}
    session.send(messages=[summary, *session.messages[3:]])
    with pytest.raises(Refusal, match=STALE):
        session.send(messages=[summary, *session.messages[5:]])
