"""Faults in which a cut parts things that belong together."""

import pytest

from ctxfold import ContextManager, rolling_window
from ctxfold.testing import FakeProvider
from tests.support import BINDING_MODEL, Call, Conversation, history_of, prose, send, strings, text_of


def test_a_cut_at_any_depth_falls_between_whole_steps(dialect):
    talk = Conversation(dialect).user("Go.")
    for number in range(12):
        talk.assistant("So.", *[Call(result=prose(200, number))] * (1 + number % 3), thinking="Hm.")
    provider = FakeProvider()
    provider.send(talk.request(), dialect=dialect)
    for window in range(2_000, 6_000, 400):
        send(fitted := ContextManager(window).fit(talk.request()), provider)
        assert fitted.report.folded
    for keep in range(1, 20):
        provider.send(talk.request(rolling_window(talk.messages, keep)), dialect=dialect)


def test_text_beside_results_is_kept_and_the_pair_holds(dialect):
    talk, ctx = Conversation(dialect).user("Go.").work(2), ContextManager(8_000)
    talk.assistant("", Call(result=prose(300)), then="Use tabs, please.").work(30)
    for request in talk.requests()[3:]:
        send(fitted := ctx.fit(request))
        assert "Use tabs, please." in strings(fitted.request)


def test_a_call_id_used_twice_is_paired_by_position(dialect):
    talk = Conversation(dialect).user("Go.")
    talk.assistant("", Call("first", result="one", id="same"), Call("second", result="two", id="same"))
    fitted = ContextManager().fit(talk.assistant("", Call("third", result="three", id="same")).request())
    send(fitted)
    wanted = ("first", "second", "one", "two", "third", "three")
    assert tuple(text for text in strings(fitted.request) if text in wanted) == wanted
    assert "same" in fitted.report.mends[0]


def test_a_call_that_was_never_answered_is_mended_and_reported(dialect):
    talk = Conversation(dialect).user("Go.").assistant("", Call(), Call("deploy", result=None)).user("Stop!")
    fitted = ContextManager().fit(talk.request())
    send(fitted)
    assert "no result" in text_of(fitted) and "deploy" in fitted.report.mends[0]


def test_the_mend_of_an_unanswered_call_stays_put_when_the_model_goes_on(dialect):
    talk, ctx = Conversation(dialect).user("Go.").assistant("", Call(result=None)), ContextManager()
    sent = history_of(ctx.fit(talk.request()))
    assert history_of(ctx.fit(talk.work(1).request()))[: len(sent)] == sent


@pytest.mark.parametrize("thinking", [{}, {"thinking": {"type": "adaptive"}}])
def test_bound_thinking_is_accepted_after_a_fold_and_never_comes_back(thinking):
    talk = Conversation("anthropic", BINDING_MODEL).user("Go.").work(30, thinking="Hm.")
    ctx, provider, seen, gone = ContextManager(8_000), FakeProvider(8_000), set(), set()
    for request in talk.requests(**thinking):
        send(fitted := ctx.fit(request), provider)
        signatures = {text for text in strings(fitted.request) if text.startswith("sig_")}
        assert not signatures & gone
        gone, seen = seen - signatures, seen | signatures
    assert gone


def test_reasoning_stays_or_goes_with_its_hosted_call():
    talk, ctx, provider = Conversation("responses").user("Go."), ContextManager(6_000), FakeProvider(6_000)
    for number in range(30):
        talk.messages += [
            {"type": "reasoning", "id": f"rs_web{number}", "summary": []},
            {"type": "web_search_call", "id": f"ws_{number}", "status": "completed", "action": {"query": "queues"}},
        ]
        send(fitted := ctx.fit(talk.work(1).request()), provider)
    assert "ws_29" in strings(fitted.request) and "ws_0" not in strings(fitted.request)


@pytest.mark.parametrize("model", ["deepseek-reasoner", "kimi-k2.5"])
def test_reasoning_content_stays_with_its_message(model):
    talk, ctx = Conversation("chat", model), ContextManager(8_000)
    for number in range(8):
        talk.user(f"Task {number}.").work(4, thinking=prose(50)).assistant("Done.", thinking="Hm.")
    for request in talk.user("More.").requests(tools=[{"type": "function", "function": {"name": "read"}}]):
        send(fitted := ctx.fit(request))
    assert fitted.report.cuts
    assert all(message["reasoning_content"] for message in history_of(fitted) if message["role"] == "assistant")
