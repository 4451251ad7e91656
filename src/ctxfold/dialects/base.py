"""What every dialect provides, and the reading and editing that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ctxfold.counting.media import measure
from ctxfold.counting.tokens import Meter
from ctxfold.dialects.plain import dumps, encoded, expect, markers_in, plain
from ctxfold.dialects.speaker import is_typed
from ctxfold.history import Json, Kind, Message, Part, Path, Role, Tool, Usage

MESSAGE_OVERHEAD = 4
CALL_OVERHEAD = 8
NO_RESULT = "[ctxfold: no result was recorded for this call. It may or may not have run.]"

_UNREAD = {"type", "id", "call_id", "tool_use_id", "status", "signature", "cache_control", "fingerprint"}
_SEALED = ("encrypted_content", "encrypted_index", "encrypted_stdout", "data")
_SEALED_CHARS_PER_TOKEN = 6  # base64 of encrypted text: about 4.5 characters a token, times 4/3
_GONE: Any = object()


@dataclass(frozen=True)
class Bill:
    usage: Usage
    prompt: int | None  # the size of the request, unless the server added work of its own to the count


@dataclass(frozen=True)
class Dialect(ABC):
    """One wire format, read with one model's meter."""

    name: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    system_key: ClassVar[str] = "system"
    system_in_field: ClassVar[bool] = True
    system_in_history: ClassVar[bool] = True
    refers_to_tools: ClassVar[bool] = False  # a result can load a deferred tool
    output_keys: ClassVar[tuple[str, ...]]
    text_type: ClassVar[str] = "text"
    max_bytes: ClassVar[int] = 50_000_000
    max_messages: ClassVar[int | None] = None
    replies_span_messages: ClassVar[bool] = True
    results_follow_calls: ClassVar[bool] = True  # at once, with nothing between
    compacts_to_a_window: ClassVar[bool] = False  # user messages come back before the compaction, and still count
    call_ids_are_unique: ClassVar[bool] = True  # in the whole history, not only in a batch

    meter: Meter
    is_request: Callable[[str], bool | None] | None = None

    @abstractmethod
    def parse(self, data: Json) -> tuple[Role, list[Part]]:
        """The role and the parts of one message. Raises `Malformed`."""

    @abstractmethod
    def no_result(self, call: Json, call_id: str) -> Json | None:
        """A result block that says that `call` was never answered, if its kind of result can hold text."""

    @abstractmethod
    def id_key(self, block: Json, kind: Kind) -> str:
        """The field of a call or a result that pairs it."""

    @abstractmethod
    def bill(self, response: Json) -> Bill | None: ...

    @abstractmethod
    def tool(self, tool: Tool) -> Json: ...

    @property
    def defers_tools(self) -> bool:
        """Whether a tool can be loaded later without a change to `tools`."""
        return False

    def deferred(self, tools: list[Json]) -> list[Json]:
        """What `tools` must hold of those that are not yet loaded."""
        return []

    def tools_note(self, tools: list[Json]) -> Json | None:
        """A message that loads these tools, where the dialect has one."""
        return None

    def with_references(self, message: Message, references: Mapping[str, list[str]]) -> Message:
        """`message`, with the results of these calls loading these tools."""
        return message

    def loaded_tools(self, message: Message) -> list[str]:
        return []

    def result_messages(self, blocks: list[Json]) -> list[Json]:
        return blocks

    def tidy(self, data: Json) -> tuple[Json | None, str] | None:
        """If the provider would refuse this message by itself: what to send instead, and what was wrong."""
        return None

    def opening(self, first: Message) -> Json | None:
        """A message to put before `first`, if a history may not begin with it."""
        return None

    def arrange(self, messages: list[Message], history: list[Message]) -> list[Message]:
        """Meet the provider's rules of order, in what a fold or a mend has made of `history`."""
        return messages

    def after_rewrite(self, request: Mapping[str, Any]) -> Json:
        """The fields that a request must carry once its earlier messages are not what the provider saw."""
        return {}

    def max_images(self, window: int, longest_side: int) -> int:
        return 500

    def refuses(self, part: Part) -> bool:
        """Whether this one attachment is past the provider's limits."""
        return False

    def is_attached(self, part: Part) -> bool:
        """Whether this is the text of a document that the user attached."""
        return False

    def held_by_server(self, request: Mapping[str, Any]) -> str | None:
        """The field that says that the history is on the server."""
        return None

    def read(self, data: Json, origin: int | None = None, size: int | None = None) -> Message:
        role, parts = self.parse(data)
        tokens, images = MESSAGE_OVERHEAD, 0
        for part in parts:
            tokens += part.tokens
            if part.media:
                images += part.media.images
        if size is None:
            size = len(encoded(data))
        return Message(data, role, tuple(parts), tokens, size, images, origin, any(markers_in(data)))

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def rewrite(self, message: Message, changes: Iterable[tuple[Part, str | None]]) -> Message | None:
        """`message` with these parts replaced by text, or dropped. None if nothing is left of it."""
        changes = list(changes)
        dropped = {part.path for part, text in changes if text is None}
        if all(any(part.path[:end] in dropped for end in range(len(part.path) + 1)) for part in message.parts):
            return None
        data = plain(message.data)
        for part, text in changes:
            if text is None or part.kind is Kind.MEDIA:
                holder = block_at(data, part.path[:-1])
                if holder is not _GONE:
                    old = holder[part.path[-1]]
                    marker = {"cache_control": old["cache_control"]} if "cache_control" in old else {}
                    holder[part.path[-1]] = _GONE if text is None else {"type": self.text_type, "text": text, **marker}
            else:
                self.write(block_at(data, part.path), part.key, text)
        return self.read(_swept(data))

    def write(self, block: Json, key: str, text: str) -> None:
        block.pop("citations", None)  # they point into the text that is being replaced
        if "annotations" in block:
            block["annotations"] = []
        content = block.get(key)
        texts = [at for at, one in enumerate(content) if is_text(one)] if isinstance(content, list) else []
        if not texts:
            block[key] = text
            return
        block[key][texts[0]]["text"] = text
        for at in texts[1:]:
            block[key][at] = _GONE

    def text_part(self, role: Role, text: str, path: Path, key: str) -> Part:
        kind = Kind.TEXT
        if role == "user":
            kind = Kind.REQUEST if is_typed(text, self.is_request) else Kind.NOTE
        return Part(kind, text, self.meter.text(text), path, key, fixed=role == "system")

    def call_part(self, path: Path, call_id: str, name: str, arguments: Any, hosted: bool = False) -> Part:
        text = arguments if isinstance(arguments, str) else "\n".join(_fields(arguments))
        tokens = CALL_OVERHEAD + self.meter.text(name) + self.meter.text(text)
        return Part(Kind.CALL, text, tokens, path, "", call_id, name, arguments, fixed=True, hosted=hosted)

    def result_parts(self, block: Json, key: str, path: Path, call_id: str, failed: bool = False) -> list[Part]:
        """The result's text as one part, then whatever else it holds."""
        content = expect(block, key, (str, list, type(None)), path) or ""
        others: list[Part] = []
        if isinstance(content, list):
            parts = self.content_parts("tool", block, key, path)
            content = "\n".join(part.text for part in parts if part.kind is Kind.TEXT)
            others = [part for part in parts if part.kind is not Kind.TEXT]
        return [Part(Kind.RESULT, content, self.meter.text(content), path, key, call_id, failed=failed), *others]

    def content_parts(self, role: Role, holder: Json, key: str = "content", path: Path = ()) -> list[Part]:
        content = expect(holder, key, (str, list), path)
        if isinstance(content, str):
            return [self.text_part(role, content, path, key)]
        parts: list[Part] = []
        for at, block in enumerate(content):
            place = (*path, key, at)
            expect(block, "type", str, place)
            if is_text(block):
                parts.append(self.text_part(role, expect(block, "text", str, place), place, "text"))
            else:
                parts += self.block_parts(block, place) or [self.opaque_part(block, place)]
        return parts

    def block_parts(self, block: Json, path: Path) -> list[Part]:
        """The parts of a content block that is not text. None for a type that is not known."""
        return []

    def media_part(self, kind: Any, source: object, path: Path, detail: object = None) -> Part:
        source = source if isinstance(source, str) else ""
        media = measure(kind, source, detail if isinstance(detail, str) else "auto")
        return Part(Kind.MEDIA, source, self.meter.media(media), path, media=media)

    def opaque_part(self, block: Json, path: Path, kind: Kind = Kind.OPAQUE, call_id: str = "") -> Part:
        readable: list[str] = []
        tokens = self._unknown(block, readable)
        text = "\n".join(readable)
        return Part(kind, text, tokens + self.meter.text(text), path, call_id=call_id, fixed=True)

    def _unknown(self, value: Any, readable: list[str]) -> int:
        """Collect the text of a value of unknown shape. Returns the tokens of what is not text."""
        if isinstance(value, str):
            if value.startswith("data:") and ";base64," in value[:100]:
                return self.meter.media(measure("file", value))
            readable.append(value)
        elif isinstance(value, list):
            return sum(self._unknown(child, readable) for child in value)
        elif isinstance(value, dict):
            if value.get("type") == "base64" and isinstance(value.get("data"), str):
                return self.meter.media(measure("file", value["data"]))
            sealed = [key for key in _SEALED if isinstance(value.get(key), str) and " " not in value[key][:200]]
            hidden = sum(len(value[key]) for key in sealed) // _SEALED_CHARS_PER_TOKEN
            rest = (child for key, child in value.items() if key not in _UNREAD and key not in sealed)
            return hidden + sum(self._unknown(child, readable) for child in rest)
        return 0


def is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("text", "input_text", "output_text")


def block_at(data: Any, path: Path) -> Any:
    for key in path:
        data = data if data is _GONE else data[key]
    return data


def number(holder: object, *keys: str) -> int:
    """A count in a response, or zero where a server left it out."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, int) and holder > 0 else 0


def _fields(arguments: Any) -> Iterator[str]:
    if not isinstance(arguments, dict):
        yield dumps(arguments)
        return
    for key, value in arguments.items():
        yield f"{key}: {value if isinstance(value, str) else dumps(value)}"


def _swept(value: Any) -> Any:
    if isinstance(value, list):
        return [_swept(child) for child in value if child is not _GONE]
    return {key: _swept(child) for key, child in value.items()} if isinstance(value, dict) else value
