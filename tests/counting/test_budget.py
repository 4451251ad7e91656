import pytest

from ctxfold import ContextManager
from tests.support import Conversation


def report(model, settings, **fields):
    return (
        ContextManager(**settings)
        .fit({"model": model, "messages": [{"role": "user", "content": "Hi."}], **fields})
        .report
    )


@pytest.mark.parametrize(
    ("model", "settings", "fields", "budget"),
    [
        ("claude-haiku-4-5", {}, {}, 180_000),
        ("claude-haiku-4-5", {}, {"max_tokens": 64_000}, 136_000),
        ("claude-haiku-4-5", {"reserve": 0}, {"max_tokens": 64_000}, 200_000),
        ("gpt-4o", {}, {}, 128_000 - 16_384),
        ("gpt-4o", {"window": 8_000}, {}, 6_400),
        ("gpt-4o", {"window": 8_000}, {"max_tokens": -1}, 6_400),
        ("gpt-5", {}, {}, 272_000),
    ],
)
def test_the_reserve_is_the_setting_or_the_requests_limit_or_the_models(model, settings, fields, budget):
    assert report(model, settings, **fields).budget == budget


def test_each_dialects_own_output_limit_is_reserved(dialect):
    assert ContextManager(8_000).fit(Conversation(dialect).user("Hi.").request()).report.budget == 7_800


def test_an_output_limit_that_would_fill_the_window_reserves_half_and_warns():
    made = report("gpt-4o", {"window": 8_000}, max_tokens=32_000)
    assert made.budget == 4_000 and "32,000" in made.warnings[0]
