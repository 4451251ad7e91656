"""What a run tells its caller: events as it goes, and a result at the end."""

from dataclasses import dataclass
from typing import Literal

from ctxfold.report import Totals

Stop = Literal["done", "max_turns", "max_tokens", "failed"]


@dataclass(frozen=True)
class Result:
    text: str  # the model's last words, or why a sub-agent failed
    stop: Stop
    usage: Totals  # of this run and of every sub-agent under it


@dataclass(frozen=True)
class Event:
    kind: Literal["text", "call", "result"]
    text: str  # what the model said, a call's arguments as JSON, or its result
    tool: str = ""
    subagent: str = ""  # the name of its type, if it happened in one
