"""Running totals of usage and cost."""

import threading
from dataclasses import replace

from ctxfold.counting.models import price
from ctxfold.history import Usage
from ctxfold.report import Totals


class Tally:
    """Each response counts at once in the parent too, so that a sub-agent's failure loses none of it."""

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
