"""The manager's methods: thin drivers round the engine."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ctxfold.counting.tokens import load_tokenizer, o200k
from ctxfold.dialects.detect import named
from ctxfold.folding import triggers
from ctxfold.folding.decide import Decision, standing
from ctxfold.manager.billing import Billing
from ctxfold.manager.call import Call
from ctxfold.manager.engine import Engine
from ctxfold.manager.fitted import Fitted
from ctxfold.manager.records import Records
from ctxfold.policy import Policy, at_least
from ctxfold.report import Totals
from ctxfold.store.memory import MemoryStore

Request = Mapping[str, Any] | Sequence[Any]

logger = logging.getLogger("ctxfold")


class ContextManager:
    """Fits requests to a model's window. One manager serves many conversations, from many threads."""

    def __init__(
        self,
        window: int | None = None,
        reserve: int | None = None,
        *,
        model: str | None = None,
        dialect: str | None = None,
        policy: Policy | str | None = None,
        tokenizer: Callable[[str], int] | str | os.PathLike[str] | None = None,
    ) -> None:
        at_least(1, "window", window)
        at_least(0, "reserve", reserve)
        if window and reserve and reserve >= window:
            raise ValueError(f"reserve ({reserve:,}) must be less than window ({window:,})")
        if dialect is not None:
            named(dialect)
        records = Records(MemoryStore())
        self._engine = Engine(
            window=window,
            reserve=reserve,
            model=model,
            dialect=dialect,
            policy=policy if isinstance(policy, Policy) else Policy() if policy is None else Policy.preset(policy),
            tokenizer=tokenizer if callable(tokenizer) else load_tokenizer(tokenizer) if tokenizer else o200k,
            records=records,
        )
        self._billing = Billing(records)
        self._warn_once = lru_cache(maxsize=256)(lambda warning: logger.warning("%s", warning))

    @property
    def totals(self) -> Totals:
        """What the observed responses have used and cost."""
        return self._billing.totals

    def fit(self, request: Request, *, scope: str | None = None, dialect: str | None = None) -> Fitted:
        """The request to send in place of `request`, which holds the whole history and is not changed."""
        call, recorded = self._engine.read(request, scope, dialect)
        return self._fitted(call, self._engine.settle(call, recorded))

    async def afit(self, request: Request, *, scope: str | None = None, dialect: str | None = None) -> Fitted:
        """`fit`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.fit, request, scope=scope, dialect=dialect)

    def compact(
        self, request: Request, focus: str | None = None, *, scope: str | None = None, dialect: str | None = None
    ) -> Fitted:
        """Fold now. Later fits keep the fold. `focus` names what should stay in view."""
        call, recorded = self._engine.read(request, scope, dialect, focus)
        return self._fitted(call, self._engine.settle(call, recorded, "compact() was called"))

    async def acompact(
        self, request: Request, focus: str | None = None, *, scope: str | None = None, dialect: str | None = None
    ) -> Fitted:
        """`compact`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.compact, request, focus, scope=scope, dialect=dialect)

    def count(self, request: Request, *, scope: str | None = None, dialect: str | None = None) -> int:
        """The size of `request` as it stands, in the model's tokens."""
        return self._engine.read(request, scope, dialect)[0].tokens()

    def needs_compaction(self, request: Request, *, scope: str | None = None, dialect: str | None = None) -> bool:
        """Whether `request`, seen through its latest fold, has reached a trigger."""
        call, recorded = self._engine.read(request, scope, dialect)
        if call.held_by:
            return False
        now = standing(call.job, recorded)
        return bool(triggers.breach(call.job, now.view) or triggers.reached(call.job, now.fold, now.view))

    def observe(self, fitted: Fitted, response: Any) -> None:
        """Record what the provider billed for `fitted`, and correct the count by it."""
        self._billing.observe(fitted, response)

    def _fitted(self, call: Call, decision: Decision) -> Fitted:
        report = call.report(decision)
        logger.log(logging.INFO if decision.new else logging.DEBUG, "%s", report, extra={"report": report})
        for warning in report.warnings:
            self._warn_once(warning)
        return Fitted(call.sent(decision), report, report.tokens_after, call, decision)
