"""`system=`: a manager supplies the system prompt."""

import pytest

from ctxfold import ContextManager, ContextOverflow
from tests.support import SYSTEM, Conversation, prose, send
from tests.support_additions import Agent, system_of, times

OWN = "Answer in French."


@pytest.mark.parametrize("theirs", [SYSTEM, None])
def test_it_follows_the_callers_prompt_or_stands_alone(dialect, theirs):
    fitted = ContextManager(system=OWN).fit(Conversation(dialect, system=theirs).user("Hi.").request())
    send(fitted)
    assert system_of(fitted).endswith(f"{SYSTEM}\n\n{OWN}" if theirs else OWN)
    assert ContextManager(system=OWN).fit(fitted.request).request == fitted.request


def test_a_list_of_blocks_gains_one_and_keeps_its_marker():
    blocks = [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    ctx = ContextManager(system=OWN)
    fitted = ctx.fit(Conversation("anthropic").user("Hi.").request(system=blocks))
    assert fitted.request["system"] == [*blocks, {"type": "text", "text": OWN}]
    assert ctx.fit(fitted.request).request == fitted.request


def test_it_is_counted_and_reported(dialect):
    request, ctx = Conversation(dialect).user("Hi.").request(), ContextManager(system=prose(1_000))
    fitted = ctx.fit(request)
    added = fitted.report.added["system prompt"]
    assert added > 1_000
    assert fitted.report.tokens_before == ContextManager().count(request)
    assert fitted.tokens == ctx.count(request) == fitted.report.tokens_before + added
    assert "system prompt" in str(fitted.report)


def test_one_too_large_is_named_in_the_error(dialect):
    with pytest.raises(ContextOverflow, match=r"system prompt \d,\d{3}"):
        ContextManager(2_000, system=prose(3_000)).fit(Conversation(dialect).user("Hi.").request())


@pytest.mark.parametrize("feeds_back", ["", "history", "request"])
def test_it_goes_in_once_through_a_fold(dialect, feeds_back):
    agent = Agent(ContextManager(8_000, system=OWN), dialect, feeds_back=feeds_back)
    agent.ask()
    agent.work_until_a_fold()
    assert times(OWN, agent.read()) == times(SYSTEM, agent.fitted) == 1


def test_a_bare_list_takes_it_where_the_dialect_has_a_place():
    messages = [{"role": "user", "content": "Hi."}]
    ctx = ContextManager(8_000, system=OWN)
    assert ctx.fit(messages, dialect="chat").request == [{"role": "system", "content": OWN}, *messages]
    fitted = ctx.fit(messages, dialect="anthropic")
    assert fitted.request == messages
    assert "pass the whole request" in fitted.report.warnings[0]


def test_it_is_sent_when_the_server_holds_the_history():
    request = {"model": "gpt-5", "previous_response_id": "resp_1", "input": "Go on."}
    assert ContextManager(system=OWN).fit(request).request == {**request, "instructions": OWN}
