"""What a run tells its caller: events as it goes, and a result at the end."""

import threading
from dataclasses import dataclass, replace
from typing import Literal

from ctxfold.counting.models import price
from ctxfold.history import Usage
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


class Tally:
    """One run's usage. Each response counts at once in every run above, so that a failure loses none of it."""

    def __init__(self, parent: "Tally | None" = None) -> None:
        self.totals, self._parent, self._lock = Totals(), parent, threading.Lock()

    def add(self, model: str, usage: Usage, window_share: float | None = None) -> None:
        cost = price(model, usage)
        with self._lock:
            old = self.totals
            self.totals = replace(
                old,
                calls=old.calls + 1,
                input_tokens=old.input_tokens + usage.input,
                output_tokens=old.output_tokens + usage.output,
                cached_tokens=old.cached_tokens + usage.cached,
                cost=old.cost if cost is None else (old.cost or 0) + cost,
                window_share=old.window_share if window_share is None else window_share,
            )
        if self._parent:
            self._parent.add(model, usage)
