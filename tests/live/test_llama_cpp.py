"""Against a real llama.cpp server, whose window ctxfold is not told. Start one with a small window, then:

CTXFOLD_LLAMA_URL=http://127.0.0.1:8080 pytest -s tests/live
"""

import logging
import os
from collections import Counter

import openai
import pytest

import ctxfold
from tests.support import prose

URL = os.environ.get("CTXFOLD_LLAMA_URL", "").rstrip("/").removesuffix("/v1")
TURNS = 40

pytestmark = pytest.mark.skipif(not URL, reason="CTXFOLD_LLAMA_URL does not name a server")


@pytest.fixture
def client():
    with openai.OpenAI(base_url=URL + "/v1", api_key="none", max_retries=0) as client:
        yield client


def converse(client, ctx, caplog):
    """Every turn has a tool result, and every other one is streamed. Returns the reports."""
    caplog.set_level(logging.DEBUG, "ctxfold")
    client = ctxfold.wrap(client, ctx)
    messages = [{"role": "system", "content": "You review logs. Answer in one short sentence."}]
    for turn in range(TURNS):
        function = {"name": "read", "arguments": f'{{"path": "logs/day{turn}.log"}}'}
        messages += [
            {"role": "user", "content": f"What happened on day {turn}?"},
            {"role": "assistant", "tool_calls": [{"id": f"c{turn}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{turn}", "content": prose(60, turn)},
        ]
        request = {"model": "local", "messages": messages, "max_tokens": 8, "temperature": 0}
        if turn % 2:
            chunks = client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
            text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        else:
            text = client.chat.completions.create(**request).choices[0].message.content
        messages.append({"role": "assistant", "content": text or "Nothing."})

    reports = [record.report for record in caplog.records if hasattr(record, "report")]
    last = reports[-1]
    print(
        f"\n{TURNS} turns, {len(reports) - TURNS} overflows retried, {sum(one.folded for one in reports)} folds; "
        f"window learned: {last.window:,}; last request: {last.tokens_after:,} of {last.tokens_before:,} tokens; "
        f"{ctx.totals.cached_tokens:,} of {ctx.totals.input_tokens:,} input tokens cached"
    )
    assert last.tokens_before > last.window, "the server's window is too large for this to prove anything"
    return reports


def test_no_failure_reaches_the_caller(client, caplog):
    ctx = ctxfold.ContextManager()
    converse(client, ctx, caplog)
    assert ctx.totals.calls == TURNS


def test_no_failure_reaches_the_caller_with_the_same_model_as_summarizer(client, caplog):
    reports = converse(client, ctxfold.ContextManager(summarizer=ctxfold.OpenAISummarizer(client)), caplog)
    outcomes = Counter(report.summary for report in reports if report.summary)
    asked = sum(count for outcome, count in outcomes.items() if not outcome.startswith("not asked"))
    refused = sum(count for outcome, count in outcomes.items() if outcome.startswith("refused"))
    print(f"{asked} summaries asked for, {refused} refused", *(f"{n:3} {why}" for why, n in outcomes.items()), sep="\n")
    assert asked
