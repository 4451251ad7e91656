"""What a manager has put into a conversation. It is recorded with the fold, and so stays the same until the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ctxfold.dialects.base import Dialect
from ctxfold.history import Json, Step


@dataclass(frozen=True, kw_only=True)
class Added:
    sections: Mapping[str, str] = field(default_factory=dict)  # of the system prompt, by what they are
    notes: Mapping[str, list[Json]] = field(default_factory=dict)  # messages after a step, by its start
    references: Mapping[str, list[str]] = field(default_factory=dict)  # deferred tools, by the call that found them
    files: list[str] = field(default_factory=list)  # instruction files that joined later
    touched: list[str] = field(default_factory=list)  # the paths that brought them
    skills: list[str] = field(default_factory=list)  # those that the caller loaded
    tools: list[str] = field(default_factory=list)  # found or used, the latest last
    listed: list[str] = field(default_factory=list)  # those of them that are in the request's `tools`
    opened: float | None = None  # when it was read, if the conversation had no reply yet

    def attach(self, step: Step, dialect: Dialect) -> Step:
        """`step` with its notes after it, and with its results of `find_tools` as the provider wants them."""
        known: tuple[Added, Step] | None = step.memo.get(Added)
        if known and known[0] is self:
            return known[1]
        messages = [dialect.with_references(message, self.references) for message in step.messages]
        messages += [dialect.read(note) for note in self.notes.get(str(step.start), ())]
        attached = Step(step.start, tuple(messages))
        step.memo[Added] = (self, attached)
        return attached


NOTHING = Added()
