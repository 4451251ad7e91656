"""A conversation in no provider's format: parts, the messages that hold them, and steps that stay or go whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal

Json = dict[str, Any]
Path = tuple[str | int, ...]
Role = Literal["system", "user", "assistant", "tool"]


class Kind(Enum):
    TEXT = "text"  # the assistant's or the system's prose
    REQUEST = "request"  # what a person typed
    NOTE = "note"  # in the user's role but not typed: a harness's note, or command output
    CHECKPOINT = "checkpoint"  # ours, fed back by the caller
    CALL = "call"
    RESULT = "result"
    REASONING = "reasoning"
    MEDIA = "media"
    COMPACTION = "compaction"  # the provider's own summary of all that came before
    OPAQUE = "opaque"  # signed, run by the server or unknown: never edited


@dataclass(frozen=True)
class Media:
    """An attachment. Zero stands for a size that could not be read, as behind a URL or a file id."""

    kind: Literal["image", "pdf", "audio", "file"]
    bytes: int = 0  # as it is sent, in base64
    width: int = 0
    height: int = 0
    pages: int = 0
    detail: str = "auto"

    def __str__(self) -> str:
        size = f" {self.width}x{self.height}" if self.width else f", {self.pages} pages" if self.pages else ""
        return f"{self.kind}{size}"


@dataclass(frozen=True)
class Usage:
    """What one response was billed, in tokens. `input` is the whole prompt, cached tokens included."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
