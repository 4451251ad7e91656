"""Adding text to the end of the system prompt, and taking it out of a request that is fed back."""

from collections.abc import Callable
from typing import Any

from ctxfold.dialects.base import Dialect, is_text
from ctxfold.history import Json

_GAP = "\n\n"


def takes_system(dialect: Dialect, fields: Json | None) -> bool:
    """A bare list of Anthropic messages has nowhere to put one."""
    return fields is not None or dialect.system_in_history


def with_system(dialect: Dialect, fields: Json | None, messages: list[Any], text: str) -> None:
    """Changes `fields` or `messages`, but none of the caller's objects in them."""
    if fields is not None and dialect.system_in_field:
        fields[dialect.system_key] = _appended(fields.get(dialect.system_key), text, "text")
    elif _is_system(messages):  # many chat templates take only one
        messages[0] = {**messages[0], "content": _appended(messages[0].get("content"), text, dialect.text_type)}
    else:
        messages.insert(0, {"role": "system", "content": text})


def without_system(dialect: Dialect, fields: Json | None, messages: list[Any], strip: Callable[[str], str]) -> None:
    """The reverse. `strip` takes what was added off the end of a text."""
    if fields is not None and dialect.system_in_field:
        if prompt := fields.get(dialect.system_key):
            fields[dialect.system_key] = _less(prompt, strip) or ""
    elif _is_system(messages) and (prompt := messages[0].get("content")) and (rest := _less(prompt, strip)) != prompt:
        messages[:1] = [{**messages[0], "content": rest}] if rest else []


def _is_system(messages: list[Any]) -> bool:
    first = messages[0] if messages and isinstance(messages[0], dict) else {}
    return first.get("role") in ("system", "developer") and "content" in first


def _appended(prompt: Any, text: str, kind: str) -> Any:
    """A list gains a block, since a provider may strip its first one by position."""
    if isinstance(prompt, list | tuple):
        return [*prompt, {"type": kind, "text": text}]
    return f"{prompt}{_GAP}{text}" if prompt else text


def _less(prompt: Any, strip: Callable[[str], str]) -> Any:
    if isinstance(prompt, str):
        rest = strip(prompt)
        return rest if rest == prompt else rest.removesuffix(_GAP)
    if not isinstance(prompt, list) or not is_text(prompt[-1]) or not isinstance(prompt[-1].get("text"), str):
        return prompt
    rest = _less(prompt[-1]["text"], strip)
    return prompt if rest == prompt[-1]["text"] else prompt[:-1] + ([{**prompt[-1], "text": rest}] if rest else [])
