import pytest

from ctxfold import ContextManager
from ctxfold.testing import FakeProvider
from tests.support import Conversation, prose, send


def billed(response):
    usage = response["usage"]
    return usage.get("prompt_tokens") or sum(count for key, count in usage.items() if key.endswith("input_tokens"))


@pytest.mark.parametrize("ratio", [0.8, 1.6])
def test_bills_correct_the_count_up_or_down_and_folds_stay_within_the_window(dialect, ratio):
    ctx, provider = ContextManager(8_000), FakeProvider(8_000, ratio=ratio)
    for number, request in enumerate(Conversation(dialect).user("Go.").work(30).requests()):
        ctx.observe(fitted := ctx.fit(request), response := send(fitted, provider))
        assert number < 4 or fitted.tokens == pytest.approx(billed(response), rel=0.07)
    assert fitted.report.checkpoint


def test_what_is_learned_serves_the_same_model_in_the_same_scope_only():
    ctx, request = ContextManager(), Conversation("chat").user(prose(3_000)).request()
    fitted = ctx.fit(request)
    ctx.observe(fitted, send(fitted, FakeProvider(ratio=1.5)))
    other = Conversation("chat").user(prose(3_000, "other")).request()
    uncorrected = ContextManager().count(other)
    assert ctx.count(other) > 1.3 * uncorrected
    assert ctx.count(other, scope="bob") == ctx.count({**other, "model": "gpt-4o"}) == uncorrected


def test_a_hidden_prompt_is_added_once_and_not_multiplied():
    ctx, talk = ContextManager(), Conversation("chat").user(prose(300)).work(6)
    for request in talk.requests():
        fitted = ctx.fit(request)
        ctx.observe(fitted, {"usage": {"prompt_tokens": ContextManager().count(request) + 5_000}})
    request = talk.work(10).request()
    assert ctx.count(request) == pytest.approx(ContextManager().count(request) + 5_000, rel=0.03)


def test_reasoning_that_cannot_be_read_is_counted_from_the_output_tokens():
    ctx, talk = ContextManager(), Conversation("responses").user(prose(1_000))
    fitted = ctx.fit(talk.request())
    ctx.observe(fitted, {"usage": {"input_tokens": fitted.tokens, "output_tokens": 4_000}})
    assert ctx.count(talk.work(1, 20, thinking="Hm.").request()) == pytest.approx(fitted.tokens + 4_000, rel=0.03)


def test_a_tokenizer_of_the_callers_own_replaces_the_ratio():
    request = Conversation("anthropic", system=None).user("x" * 1_000).request()
    assert ContextManager(tokenizer=len).count(request) == pytest.approx(1_000, abs=10)
