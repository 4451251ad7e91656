"""One request as it came in, and the way back from a decision to a request and a report."""

from dataclasses import dataclass, replace
from typing import Any

from ctxfold.dialects.envelope import Request
from ctxfold.folding.decide import Decision
from ctxfold.folding.job import Job
from ctxfold.history import Json
from ctxfold.report import Report


@dataclass(frozen=True)
class Call:
    request: Request
    given: list[Any]  # its history
    scope: bytes
    job: Job
    guessed: bool  # its dialect
    held_by: str | None  # the field that says that the server has the history

    def sent(self, decision: Decision) -> Any:
        request, log = self.request, self.job.log
        messages = decision.view.wire(self.given)
        if isinstance(request, list):
            return messages
        key = log.dialect.history_key
        as_it_came = not decision.view.changed and not isinstance(request.get(key), list)
        fields: Json = dict(request) if as_it_came else {**request, key: messages}
        if decision.fold.epoch or log.old_checkpoint >= 0:
            fields |= log.dialect.after_rewrite(request)
        return fields

    def report(self, decision: Decision) -> Report:
        job, fold, shown = self.job, decision.fold, decision.view
        log, after = job.log, job.tokens(shown)
        before = self.tokens() if shown.changed else after
        removed = log.tokens_read - shown.tokens
        factor = (before - after) / removed if removed else job.scale.ratio  # so that the rows add up
        warnings = list(job.budget.warnings)
        if self.guessed and shown.changed:
            warnings.append(f"the dialect was guessed to be {log.dialect.name}: name it if that is wrong")
        if any(cut.what.endswith("newest request") for cut in fold.cuts):
            warnings.append("a user request was too large to fit, so its middle was removed")
        place = "messages" if isinstance(self.request, list) else log.dialect.history_key
        return Report(
            dialect=log.dialect.name,
            window=job.budget.window,
            budget=job.budget.tokens,
            tokens_before=before,
            tokens_after=after,
            messages_before=len(self.given),
            messages_after=len(shown.messages),
            folded=decision.folded,
            reason=decision.reason,
            cuts=tuple([replace(cut, tokens=round(cut.tokens * factor)) for cut in fold.cuts]),
            checkpoint=fold.checkpoint,
            checkpoint_tokens=round(fold.checkpoint_message(log.dialect).tokens * factor) if fold.checkpoint else 0,
            mends=() if self.held_by else tuple([f"{place}[{at}]: {what}" for at, what in log.mends]),
            warnings=tuple(warnings),
        )

    def tokens(self) -> int:
        return self.job.scale.tokens(self.job.frame.tokens + self.job.log.tokens_read)
