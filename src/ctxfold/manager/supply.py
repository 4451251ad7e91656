"""What a manager puts into a request: a system prompt, instruction files, skills, and its choice of tools."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from ctxfold.counting.tokens import Meter
from ctxfold.dialects.base import MESSAGE_OVERHEAD, Dialect
from ctxfold.dialects.system import without_system
from ctxfold.folding.actions import actions
from ctxfold.folding.added import Added
from ctxfold.folding.checkpoint.scene import fed_back
from ctxfold.folding.fold import Fold
from ctxfold.folding.job import Job
from ctxfold.history import Json, Kind, Step
from ctxfold.injection import preamble
from ctxfold.injection.instructions import Found, Instructions
from ctxfold.injection.skills import SkillError, Skills
from ctxfold.recall.answers import paged

_LISTING_SHARE, _MOST_LISTING = 0.1, 3_000
_JOINED_SHARE = 0.2  # of the budget, for what joins as the agent works: it must not be able to end the conversation
_SKILL_PAGE = 0.15  # of the window
_OPENING_HOLDS = 300  # seconds. After that the same first message is taken for a new conversation.


@dataclass(frozen=True, eq=False)
class Supply:
    system: str
    instructions: Instructions | None
    skills: Skills | None
    clock: Callable[[], float]
    _checked: set[tuple[str, str]] = field(default_factory=set)  # a fold, and a path that brought it nothing

    def strip(self, dialect: Dialect, fields: Json | None, history: list[Any]) -> None:
        """Take out what an earlier fit put in, so that it does not go in twice."""
        if self.system or self.instructions or self.skills:
            without_system(dialect, fields, history, partial(preamble.stripped, self.system))

    def prompt(self, added: Added) -> str:
        return preamble.joined(self.system, added.sections.values())

    def sizes(self, added: Added, meter: Meter) -> dict[str, int]:
        texts = {"system prompt": self.system, **added.sections}
        return {what: _count(meter, text) + MESSAGE_OVERHEAD + 8 for what, text in texts.items() if text}

    def current(self, job: Job, fold: Fold, warn: Callable[[str], None]) -> Added:
        """What is on record, and after it whatever the newest steps bring in."""
        added, log = fold.added, job.log
        if not (self.instructions or self.skills):
            return added
        is_old = added.opened is not None and log.last_reply < 0 and self.clock() > added.opened + _OPENING_HOLDS
        if not added.sections or is_old:
            return self.refreshed(job, added, warn)
        if added.opened is not None and log.last_reply >= 0:  # recorded again, under a name that no other shares
            added = replace(added, opened=None)
        since = log.steps[max(log.step_at(fold.end) - 1, 0) :] if self.instructions else []
        paths = [path for path in _paths(since) if (fold.id, path) not in self._checked]
        if not (self.instructions and paths and _may_follow(log.steps[-1])):
            return added
        found = self.instructions.for_paths(paths)
        found = replace(found, files=tuple(file for file in found.files if file.name not in added.files))
        taken = sum(log.dialect.read(note).tokens for notes in added.notes.values() for note in notes)
        files = self._within(job, found, taken + _count(log.dialect.meter, added.sections.get("joined", "")), warn)
        if not files.files:
            if len(self._checked) > 50_000:
                self._checked.clear()
            self._checked.update((fold.id, path) for path in paths)
            return added
        added = replace(added, files=added.files + [file.name for file in files.files], touched=added.touched + paths)
        return noted(added, job, log.dialect.user_message(preamble.note(preamble.instructions(files.files))))

    def refreshed(self, job: Job, added: Added, warn: Callable[[str], None]) -> Added:
        """For a fold, which loses the cache anyway: all is read again, and what joined moves to the system prompt."""
        if not (self.instructions or self.skills):
            return replace(added, notes={}) if added.notes else added
        log, sections = job.log, {}
        files: list[str] = []
        touched: list[str] = []
        if self.instructions:
            earlier = fed_back(log).entries
            known = [*earlier.get("read", []), *earlier.get("changed", []), *added.touched, *_paths(log.steps)]
            touched = list(dict.fromkeys(known))
            first, later = self.instructions.load(), self._within(job, self.instructions.for_paths(touched), 0, warn)
            for warning in first.warnings:
                warn(warning)
            files, touched = [file.name for file in later.files], touched[-2_000:] if later.files else []
            sections["instructions"] = preamble.instructions(first.files)
            sections["joined"] = preamble.instructions(later.files)
        if self.skills:
            room = min(int(job.budget.window / log.dialect.meter.ratio * _LISTING_SHARE), _MOST_LISTING)
            sections["skill listing"] = preamble.skills(self.skills.listing(room, log.dialect.meter.text))
            sections["loaded skills"] = "\n\n".join(self._loaded(job, added.skills, warn))
        opened = self.clock() if log.last_reply < 0 else None
        return replace(added, sections=sections, notes={}, files=files, touched=touched, opened=opened)

    def skill(self, job: Job, name: str, file: str | None = None, page: int = 1) -> str:
        """As the model reads it. Raises `SkillError`."""
        if not self.skills:
            raise SkillError("There are no skills.")
        meter = job.log.dialect.meter
        limit = max(int(job.budget.window / meter.ratio * _SKILL_PAGE), 50)
        label = " ".join(filter(None, (self.skills.get(name).name, file)))
        return preamble.skill(label, paged(self.skills.read(name, file), page, limit, meter.text))

    def _loaded(self, job: Job, names: Sequence[str], warn: Callable[[str], None]) -> list[str]:
        """Within their share. Past it the oldest are only named."""
        texts: list[str] = []
        room = job.scale.raw_within(job.budget.tokens * _JOINED_SHARE)
        for name in reversed(names):
            try:
                text = self.skill(job, name)
            except SkillError as error:
                warn(str(error))
                continue
            room -= job.log.dialect.meter.text(text)
            texts.append(
                text if room >= 0 or not texts else preamble.skill(name, "Removed. load_skill reads it again.")
            )
        return texts[::-1]

    @staticmethod
    def _within(job: Job, found: Found, taken: int, warn: Callable[[str], None]) -> Found:
        room, files = job.scale.raw_within(job.budget.tokens * _JOINED_SHARE) - taken, []
        for warning in found.warnings:
            warn(warning)
        for file in found.files:
            if (tokens := job.log.dialect.meter.text(file.text)) > room:
                warn(f"{file.name} was left out: instructions that join later may take a fifth of the budget")
                continue
            files.append(file)
            room -= tokens
        return Found(tuple(files))


def noted(added: Added, job: Job, message: Json) -> Added:
    """With `message` at the end of the history, where it changes nothing that has been sent."""
    last = str(job.log.steps[-1].start)
    return replace(added, notes={**added.notes, last: [*added.notes.get(last, []), message]})


def _may_follow(step: Step) -> bool:
    """Not a reply that the model is to continue, nor results that a server tool is waiting on."""
    return step.messages[-1].role != "assistant" and not (step.holds(Kind.RESULT) and _runs_on_server(step))


def _runs_on_server(step: Step) -> bool:
    answered = {part.call_id for part in step.parts(Kind.OPAQUE)}
    return any(call.hosted and call.call_id not in answered for call in step.parts(Kind.CALL))


def _paths(steps: Iterable[Step]) -> list[str]:
    found = (path for step in steps for action in actions(step) for path in (*action.reads, *action.writes))
    return list(dict.fromkeys(found))


@lru_cache(maxsize=64)
def _count(meter: Meter, text: str) -> int:
    return meter.text(text)
