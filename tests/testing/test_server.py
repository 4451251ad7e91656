import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import anthropic
import openai
import pydantic
import pytest

from ctxfold.testing import FakeProvider, Refusal, Reply

HELLO = [{"role": "user", "content": "Hello"}]
CLAUDE = {"model": "claude-opus-5-5", "max_tokens": 100}
CALLS = [("read", {"path": "a.py"}), ("read", {"path": "乙.py"})]
BUSY = Reply("Reading both.", calls=CALLS, thinking="Two files matter.")


def gpt(provider, client=openai.OpenAI):
    return client(base_url=provider.url + "/v1", api_key="x")


def claude(provider, client=anthropic.Anthropic):
    return client(base_url=provider.url, api_key="x")


@pytest.mark.parametrize("streamed", [False, True])
def test_chat_runs_a_tool_round(streamed):
    with FakeProvider(replies=[BUSY, "Done."]) as provider:
        completions = gpt(provider).chat.completions
        if streamed:
            with completions.stream(model="gpt-5", messages=HELLO) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = completions.create(model="gpt-5", messages=HELLO).choices[0].message
        assert (message.content, message.reasoning_content) == (BUSY.text, BUSY.thinking)
        assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS
        results = [{"role": "tool", "tool_call_id": call.id, "content": "x"} for call in message.tool_calls]
        answer = completions.create(model="gpt-5", messages=[*HELLO, message, *results])
        assert answer.choices[0].message.content == "Done."


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("beta", [False, True])
def test_messages_runs_a_tool_round(streamed, beta):
    with FakeProvider(replies=[BUSY, "Done."]) as provider:
        messages = claude(provider).beta.messages if beta else claude(provider).messages
        if streamed:
            with messages.stream(**CLAUDE, messages=HELLO) as stream:
                message = stream.get_final_message()
        else:
            message = messages.create(**CLAUDE, messages=HELLO)
        thinking, text, *calls = message.content
        assert (thinking.thinking, text.text, message.stop_reason) == (BUSY.thinking, BUSY.text, "tool_use")
        assert [(call.name, call.input) for call in calls] == CALLS
        assert message.usage.input_tokens == messages.count_tokens(model=CLAUDE["model"], messages=HELLO).input_tokens
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "x"} for call in calls]
        history = [*HELLO, {"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
        assert messages.create(**CLAUDE, messages=history).content[0].text == "Done."
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            messages.count_tokens(model=CLAUDE["model"], messages=history, system="New.")


@pytest.mark.parametrize("streamed", [False, True])
def test_responses_runs_a_tool_round(streamed):
    with FakeProvider(replies=[BUSY, "Done."]) as provider:
        responses = gpt(provider).responses
        if streamed:
            with responses.stream(model="gpt-5", input=HELLO) as stream:
                response = stream.get_final_response()
        else:
            response = responses.create(model="gpt-5", input=HELLO)
        reasoning, _, *calls = response.output
        assert (reasoning.summary[0].text, response.output_text) == (BUSY.thinking, BUSY.text)
        assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
        results = [{"type": "function_call_output", "call_id": call.call_id, "output": "x"} for call in calls]
        answer = responses.create(model="gpt-5", input=[*HELLO, *response.output, *results], store=False)
        assert answer.output_text == "Done."


def test_responses_satisfy_the_sdks_own_types():
    provider = FakeProvider(replies=lambda body: BUSY)
    chat = provider.send({"model": "gpt-5", "messages": HELLO}, dialect="chat")
    openai.types.chat.ChatCompletion.model_validate(chat)
    openai.types.responses.Response.model_validate(provider.send({"model": "m", "input": "Hi"}, dialect="responses"))
    anthropic.types.Message.model_validate(provider.send({**CLAUDE, "messages": HELLO}, dialect="anthropic"))


def test_parse_helpers_read_a_json_reply():
    class City(pydantic.BaseModel):
        name: str

    with FakeProvider(replies=lambda body: '{"name": "Oslo"}') as provider:
        chat = gpt(provider).chat.completions.parse(model="gpt-5", messages=HELLO, response_format=City)
        response = gpt(provider).responses.parse(model="gpt-5", input="Hi", text_format=City)
        message = claude(provider).messages.parse(**CLAUDE, messages=HELLO, output_format=City)
    assert chat.choices[0].message.parsed == response.output_parsed == message.parsed_output == City(name="Oslo")


def test_async_clients_stream():
    async def talk(provider):
        async with gpt(provider, openai.AsyncOpenAI) as client:
            chunks = await client.chat.completions.create(model="gpt-5", messages=HELLO, stream=True)
            chat = [chunk.choices[0].delta.content or "" async for chunk in chunks]
            events = await client.responses.create(model="gpt-5", input="Hi", stream=True)
            response = [event.delta async for event in events if event.type == "response.output_text.delta"]
        async with claude(provider, anthropic.AsyncAnthropic) as client:
            events = await client.messages.create(**CLAUDE, messages=HELLO, stream=True)
            message = [event.delta.text async for event in events if event.type == "content_block_delta"]
        return ["".join(parts) for parts in (chat, response, message)]

    with FakeProvider() as provider:
        assert asyncio.run(talk(provider)) == ["OK."] * 3


@pytest.mark.parametrize("asked", [False, True])
def test_chat_streams_usage_only_when_asked(asked):
    with FakeProvider() as provider:
        create = gpt(provider).chat.completions.create
        chunks = list(create(model="gpt-5", messages=HELLO, stream=True, stream_options={"include_usage": asked}))
    assert [chunk.choices for chunk in chunks if chunk.usage] == ([[]] if asked else [])


def test_a_streamed_responses_overflow_arrives_after_a_200():
    with FakeProvider(50) as provider:
        events = gpt(provider).responses.create(model="gpt-5", input="word " * 100, stream=True)
        assert events.response.status_code == 200
        with pytest.raises(openai.APIError) as caught:
            list(events)
    assert caught.value.code == "context_length_exceeded"


def test_too_many_bytes_is_a_413():
    with FakeProvider(max_bytes=20) as provider, pytest.raises(anthropic.APIStatusError) as caught:
        claude(provider).messages.create(**CLAUDE, messages=HELLO)
    assert (caught.value.status_code, caught.value.body["error"]["type"]) == (413, "request_too_large")


def test_the_sdk_retries_a_scripted_rate_limit():
    with FakeProvider(replies=[Refusal("Slow down", status=429), "Now."]) as provider:
        assert claude(provider).messages.create(**CLAUDE, messages=HELLO).content[0].text == "Now."
    assert [refusal.body["error"]["type"] for refusal in provider.refusals] == ["rate_limit_error"]
    assert len(provider.requests) == 1


def test_a_failure_in_the_reply_function_reaches_the_test():
    def reply(body):
        raise AssertionError("unexpected request")

    with (
        pytest.raises(AssertionError, match="unexpected request"),
        FakeProvider(replies=reply) as provider,
        pytest.raises(openai.InternalServerError),
    ):
        gpt(provider).responses.create(model="gpt-5", input="Hi")


def test_requests_are_answered_side_by_side():
    barrier = threading.Barrier(4, timeout=10)
    with FakeProvider(replies=lambda body: str(barrier.wait())) as provider, ThreadPoolExecutor(4) as pool:
        create = gpt(provider).responses.create
        answers = pool.map(lambda _: create(model="gpt-5", input="Hi").output_text, range(4))
        assert sorted(answers) == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/responses", [b'{"model": "m", ', b'"input": "sent in chunks"}'], 200),
        ("/v1/responses", b"{", 400),
        ("/v1/messages", b"[]", 400),
        ("/v1/embeddings", b"{}", 404),
    ],
)
def test_raw_http_gets_a_fitting_status(path, body, status):
    with FakeProvider() as provider:
        connection = HTTPConnection(provider.url.removeprefix("http://"))
        connection.request("POST", path, body)
        with connection.getresponse() as response:
            assert response.status == status
