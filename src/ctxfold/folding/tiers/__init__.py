"""One way of making a history smaller to a file."""

from collections.abc import Iterator
from typing import Protocol

from ctxfold.folding.fold import Edit
from ctxfold.history import Kind, Part, Step

OUTPUT = (Kind.RESULT, Kind.NOTE)


class Tier(Protocol):
    def edits(self, step: Step, recent: bool) -> Iterator[tuple[Part, Edit]]:
        """What to change in `step`. Steps come newest first."""
