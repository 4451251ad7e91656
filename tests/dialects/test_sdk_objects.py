"""Agent loops written as people write them, with the official SDKs' own objects in the history."""

import copy
import json
from itertools import repeat

import anthropic
import openai
import pytest

from ctxfold import ContextManager
from ctxfold.testing import FakeProvider, Reply
from tests.support import BINDING_MODEL, prose, send


def chat(ctx, url, history, result):
    fitted = ctx.fit({"model": "gpt-5", "messages": history, "tools": openai.omit, "max_tokens": openai.NOT_GIVEN})
    with openai.OpenAI(base_url=f"{url}/v1", api_key="x") as client:
        response = client.chat.completions.create(**fitted.request)
    message = response.choices[0].message
    history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result}]
    return fitted, response


def messages(ctx, url, history, result):
    fitted = ctx.fit({"model": BINDING_MODEL, "max_tokens": 200, "messages": history, "system": anthropic.omit})
    with anthropic.Anthropic(base_url=url, api_key="x") as client:
        response = client.messages.create(**fitted.request)
    answer = {"type": "tool_result", "tool_use_id": response.content[-1].id, "content": result}
    history += [{"role": "assistant", "content": response.content}, {"role": "user", "content": [answer]}]
    return fitted, response


def responses(ctx, url, history, result):
    fitted = ctx.fit({"model": "gpt-5", "input": history, "previous_response_id": openai.omit})
    with openai.OpenAI(base_url=f"{url}/v1", api_key="x") as client:
        response = client.responses.create(**fitted.request)
    answer = {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": result}
    history += [*response.output, answer]
    return fitted, response


@pytest.mark.parametrize("step", [chat, messages, responses])
def test_a_loop_that_appends_sdk_objects_folds_and_is_accepted(step):
    reply = Reply("Reading.", [("read", {"path": "a.py"})], thinking="Hm.")
    ctx, history, folds = ContextManager(5_000), [{"role": "user", "content": "Go."}], 0
    with FakeProvider(5_000, replies=repeat(reply)) as provider:
        for number in range(9):
            before = copy.deepcopy(history)
            fitted, response = step(ctx, provider.url, history, prose(600, number))
            ctx.observe(fitted, response)
            assert history[: len(before)] == before
            assert json.loads(json.dumps(fitted.body)) == provider.requests[-1]
            folds += fitted.report.folded
        send(fitted, provider)
    assert folds and ctx.totals.calls == 9 and not provider.refusals


def test_an_sdk_object_that_is_changed_in_place_is_noticed():
    message = openai.types.chat.ChatCompletionMessage(role="assistant", content="Short.")
    ctx, history = ContextManager(), [{"role": "user", "content": "Go."}, message]
    assert ctx.fit(history).request[1] is message
    message.content = prose(1_000)
    assert ctx.count(history) > 1_000


def test_a_responses_output_that_was_appended_as_a_list_is_flattened():
    provider, history = FakeProvider(), [{"role": "user", "content": "Go."}]
    output = provider.send({"model": "gpt-5", "input": history}, dialect="responses")["output"]
    fitted = ContextManager().fit({"model": "gpt-5", "input": [*history, output, *history]})
    assert fitted.request["input"] == [*history, *output, *history]
