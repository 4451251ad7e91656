"""What an agent loop needs of a wire format: a request to send, a reply's text and calls, and results to send back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

from ctxfold.counting.names import parse
from ctxfold.dialects.base import Dialect, block_at
from ctxfold.dialects.plain import Malformed, dumps, expect, plain
from ctxfold.dialects.system import with_system
from ctxfold.errors import ContextError
from ctxfold.history import Json, Kind, Part, Tool, Usage

_CUT_SHORT = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")


class ToolCall(NamedTuple):
    block: Json
    id: str
    name: str
    arguments: Json | None  # None if the model did not write a JSON object


class Answer(NamedTuple):
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Reply:
    messages: list[Json]  # as they go back into the history
    text: str
    calls: list[ToolCall]
    usage: Usage
    cut_short: bool


def request(dialect: Dialect, history: Sequence[Any], system: str, tools: Sequence[Tool], limit: int | None) -> Json:
    """The SDK's keyword arguments."""
    model, messages = dialect.meter.model.name, list(history)
    fields: Json = {"model": model, dialect.history_key: messages}
    if system:
        with_system(dialect, fields, messages, system)
    if tools:
        fields["tools"] = [dialect.tool(tool) for tool in tools]
    if limit:
        # OpenAI's reasoning models refuse Chat's old name for it, and many other servers ignore the new one.
        name = parse(model)
        reasons = name.matches(r"^gpt-\d", (5, 0)) or name.matches(r"^(?:o\d|codex)", (0, 0))
        fields[dialect.output_keys[0 if reasons else -1]] = limit
    return fields


def reply(dialect: Dialect, response: object) -> Reply:
    """Raises `ContextError` for a response that holds none."""
    try:
        data = plain(response)
        if isinstance(data, dict) and (error := data.get("error")):
            raise ContextError(f"the server reported an error: {str(error)[:500]}")
        messages, stop = _written(dialect, data)
        parts = [(message, part) for message in messages for part in dialect.parse(message)[1]]
    except Malformed as fault:
        raise ContextError(f"the server's reply cannot be read: {fault.at('response')}") from None
    text = "\n".join(part.text for _, part in parts if part.kind is Kind.TEXT).strip()
    calls = [_call(message, part) for message, part in parts if part.kind is Kind.CALL and not part.hosted]
    bill = dialect.bill(data)
    return Reply(messages, text, calls, bill.usage if bill else Usage(), stop in _CUT_SHORT)


def results(dialect: Dialect, calls: Sequence[ToolCall], answers: Sequence[Answer | None]) -> list[Json]:
    """The messages that answer `calls`. Where there is no answer, they say so."""
    blocks = []
    for call, answer in zip(calls, answers, strict=True):
        if (block := dialect.no_result(call.block, call.id)) is None:
            continue
        if answer:
            block["output" if "output" in block else "content"] = answer.text
            if not answer.failed:
                block.pop("is_error", None)
        blocks.append(block)
    return dialect.result_messages(blocks)


def _written(dialect: Dialect, data: Any) -> tuple[list[Json], object]:
    """The model's messages, and why it stopped."""
    if dialect.name == "anthropic":
        return [{"role": "assistant", "content": expect(data, "content", list, ())}], data.get("stop_reason")
    if dialect.name == "responses":
        return expect(data, "output", list, ()), (data.get("incomplete_details") or {}).get("reason")
    choice: Any = next(iter(expect(data, "choices", list, ())), {})
    written = expect(choice, "message", dict, ("choices", 0))
    # Strict servers refuse their own empty fields when they come back.
    message = {"role": "assistant", "content": None} | {key: value for key, value in written.items() if value}
    message.pop("annotations", None)
    for call in expect(message, "tool_calls", (list, type(None)), ()) or ():
        if isinstance(call, dict) and not call.get("id"):  # some local servers give none
            call["id"] = uuid4().hex[:9]
    return [message], choice.get("finish_reason")


def _call(message: Json, part: Part) -> ToolCall:
    block, arguments = block_at(message, part.path), part.arguments
    if isinstance(arguments, str):
        holder = block.get("function", block)
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        # Many servers refuse every later request of a history that holds arguments which are not a JSON object.
        if not isinstance(arguments, dict):
            holder["arguments"] = dumps({"not_a_json_object": part.arguments})
        elif not part.arguments:
            holder["arguments"] = "{}"
    return ToolCall(block, part.call_id, part.name, arguments if isinstance(arguments, dict) else None)
