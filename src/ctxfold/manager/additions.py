"""All that is added to one request, and what that does to its size."""

from dataclasses import dataclass, field, replace
from typing import Any

from ctxfold.dialects.envelope import Frame, Frames
from ctxfold.dialects.system import takes_system, with_system
from ctxfold.folding.added import Added
from ctxfold.folding.fold import Fold
from ctxfold.folding.job import Job
from ctxfold.history import Json
from ctxfold.manager.supply import Supply
from ctxfold.manager.toolbox import Toolbox

_NAMES = {"joined": "instructions"}


@dataclass(frozen=True)
class Additions:
    supply: Supply
    toolbox: Toolbox
    frames: Frames
    fields: Json | None
    bare: Frame  # of the request as it came
    warnings: list[str] = field(default_factory=list)

    def current(self, job: Job, fold: Fold) -> Added:
        if not self._supplies(job):
            return self.toolbox.current(job, fold, fold.added)
        return self.toolbox.current(job, fold, self.supply.current(job, fold, self.warnings.append))

    def refreshed(self, job: Job, added: Added) -> Added:
        fresh = self.supply.refreshed(job, added, self.warnings.append) if self._supplies(job) else added
        return self.toolbox.refreshed(job, fresh)

    def framed(self, job: Job, added: Added) -> Job:
        """`job`, with these additions counted."""
        dialect, frame = job.log.dialect, self.bare
        if self.fields is not None and (tools := self.toolbox.tools(added)) is not None:
            frame = self.frames.measure({**self.fields, "tools": tools}, dialect)
        if takes_system(dialect, self.fields) and (tokens := sum(self.supply.sizes(added, dialect.meter).values())):
            frame = replace(frame, system=frame.system + tokens, bytes=frame.bytes + 6 * tokens)
        return job if frame == job.frame else replace(job, frame=frame)

    def write(self, added: Added, fields: Json | None, messages: list[Any]) -> None:
        dialect = self.toolbox.dialect
        if fields is not None and (tools := self.toolbox.tools(added)) is not None:
            fields["tools"] = tools
        if takes_system(dialect, fields) and (prompt := self.supply.prompt(added)):
            with_system(dialect, fields, messages, prompt)

    def sizes(self, job: Job, added: Added) -> dict[str, int]:
        """For the report, in raw tokens. Tools that were held back count as less than nothing."""
        dialect, sizes = job.log.dialect, {"tools": job.frame.tools - self.bare.tools}
        for what, tokens in (
            self.supply.sizes(added, dialect.meter).items() if takes_system(dialect, self.fields) else ()
        ):
            sizes[_NAMES.get(what, what)] = sizes.get(_NAMES.get(what, what), 0) + tokens
        return {what: tokens for what, tokens in sizes.items() if tokens}

    def _supplies(self, job: Job) -> bool:
        if takes_system(job.log.dialect, self.fields):
            return True
        if self.supply.system or self.supply.instructions or self.supply.skills:
            self.warnings.append(
                "a bare list of Anthropic messages cannot take a system prompt: pass the whole request"
            )
        return False
