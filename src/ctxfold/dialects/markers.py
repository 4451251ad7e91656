"""Anthropic's cache markers, for a request that has none of its own."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxfold.dialects.plain import plain
from ctxfold.history import Json, Message

_KEY = "cache_control"
_MARKER = {"type": "ephemeral"}
_MARKABLE = ("text", "image", "document", "tool_result", "search_result")
_NEAR_THE_END = 12  # messages
FIVE_MINUTES, _AN_HOUR = 300, 3_600


def place(fields: Json, shown: Sequence[Message], history: Sequence[Message]) -> None:
    """Mark the tools and system prompt, the end of the last request, and the end of this one.

    The second keeps the cache in reach however many blocks a step adds. `shown` are the messages in `fields`.
    """
    last = max((at for at in range(max(len(shown) - 200, 0), len(shown)) if shown[at].role == "assistant"), default=0)
    if not last:
        return
    messages = fields["messages"] = list(fields["messages"])
    if _are_ours(history):
        for at in [at for at, message in enumerate(shown) if any(_markers(message.data))]:
            messages[at] = plain(messages[at])
            for block in messages[at]["content"]:
                block.pop(_KEY, None)
    elif any(_frame_markers(fields)) or any(any(_markers(message.data)) for message in reversed(shown)):
        return
    if not any(_frame_markers(fields)):
        _mark_frame(fields)
    while last and shown[last].role == "assistant":
        last -= 1
    for end in {last, len(shown) - 1}:
        at = next((at for at in range(end, -1, -1) if shown[at].role == "user"), -1)
        if at >= 0 and (content := _marked((message := plain(messages[at]))["content"])):
            messages[at] = {**message, "content": content}


def lifetime(fields: Json, shown: Sequence[Message]) -> int:
    """How many seconds this request's cache entries last."""
    markers = [*_frame_markers(fields), *(marker for message in shown for marker in _markers(message.data))]
    return _AN_HOUR if any(marker.get("ttl") == "1h" for marker in markers) else FIVE_MINUTES


def _are_ours(history: Sequence[Message]) -> bool:
    """A fed-back history has our two markers, one reply apart and now behind. A client's own would have moved on."""
    tail = history[-_NEAR_THE_END:]
    marked = [at for at, message in enumerate(tail) if any(_markers(message.data))]
    if len(marked) != 2 or marked[1] == len(tail) - 1 or any(tail[at].role != "user" for at in marked):
        return False
    return all(list(_markers(tail[at].data)) == [_MARKER] for at in marked) and not any(
        any(_markers(message.data)) for message in history[:-_NEAR_THE_END]
    )


def _markers(holder: Json, key: str = "content") -> Iterator[Json]:
    blocks = holder.get(key)
    for block in blocks if isinstance(blocks, list | tuple) else ():
        if isinstance(block, dict):
            if isinstance(marker := block.get(_KEY), dict):
                yield marker
            if isinstance(block.get("content"), list):
                yield from _markers(block)


def _frame_markers(fields: Json) -> Iterator[Json]:
    for holder in (fields, fields.get("extra_body") or {}):
        if isinstance(marker := holder.get(_KEY), dict):
            yield marker
    yield from _markers(fields, "tools")
    yield from _markers(fields, "system")


def _mark_frame(fields: Json) -> None:
    if system := fields.get("system") and _marked(plain(fields["system"])):
        fields["system"] = system
        return
    tools = list(fields.get("tools") or ())
    loaded = [at for at, tool in enumerate(tools) if isinstance(tool, dict) and not tool.get("defer_loading")]
    if loaded:
        tools[loaded[-1]] = {**tools[loaded[-1]], _KEY: dict(_MARKER)}
        fields["tools"] = tools


def _marked(content: Any) -> list[Json] | None:
    """`content` must be a copy."""
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for block in reversed(blocks):
        if block["type"] in _MARKABLE and block.get("text", "x").strip():
            block[_KEY] = dict(_MARKER)
            return blocks
    return None
