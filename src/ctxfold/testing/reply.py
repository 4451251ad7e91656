"""What the fake model says, before any dialect shapes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from .wire import Json


@dataclass(frozen=True)
class Reply:
    """One model turn: its text, its tool calls as `(name, arguments)`, and the reasoning that came first."""

    text: str = ""
    calls: Sequence[tuple[str, Json]] = ()
    thinking: str | None = None
