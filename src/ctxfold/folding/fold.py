"""A fold: the recorded decision about a history, which later calls replay."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from hashlib import sha256
from typing import NamedTuple

from ctxfold.dialects.base import Dialect
from ctxfold.folding.added import NOTHING, Added
from ctxfold.history import Json, Message
from ctxfold.report import Cut


class Edit(NamedTuple):
    text: str | None  # what stands in for the part, if anything
    cause: str  # a key of `causes.CAUSES`


StepEdits = Mapping[str, Edit]  # by the part's reference


@dataclass(frozen=True, kw_only=True)
class Fold:
    """Steps are named by their `start`. What is sent is `lead`, the checkpoint, `kept`, then all from `cut` on."""

    id: str = ""
    end: int = 0  # the length of the history that it was made on
    lead: tuple[int, ...] = ()
    checkpoint: str | None = None
    kept: tuple[int, ...] = ()
    cut: int = -1
    edits: Mapping[int, StepEdits] = field(default_factory=dict)
    pins: tuple[int, ...] = ()
    cuts: tuple[Cut, ...] = ()  # in raw tokens
    added: Added = NOTHING
    summary: str = ""  # a model's
    summarized: int = 0  # the position up to which it has read
    inherited: tuple[str, ...] = ()  # the folds that had cut this history before the caller fed it back
    epoch: str = ""  # the latest fold, this or an earlier one, that changed what had already been sent
    lineage: tuple[str, ...] = ()  # the folds that led to this one
    memo: dict[Dialect, Message] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def family(self) -> tuple[str, ...]:
        return (*self.lineage, self.id) if self.id else ()

    def fed_back(self, length: int) -> "Fold":
        """What stands for this fold if the caller replaces the history with the `length` messages that it sends."""
        added = replace(self.added, notes={}, references={})  # those are then part of the history
        return Fold(id=self.id, end=length, added=added, epoch=self.epoch, lineage=self.lineage, inherited=self.family)

    def shows(self, start: int) -> bool:
        return start >= self.cut or start in self.kept or start in self.lead

    def checkpoint_message(self, dialect: Dialect) -> Message:
        if dialect not in self.memo:
            self.memo[dialect] = dialect.read(dialect.user_message(self.checkpoint or ""))
        return self.memo[dialect]

    def after(self, prior: "Fold", key: bytes, *, rewrites: bool) -> "Fold":
        """This decision, named for its content and placed in the line of those before it."""
        placed = replace(self, id="", epoch=prior.epoch, lineage=prior.family, inherited=prior.inherited)
        name = sha256(key + placed.encode()).hexdigest()[:16]
        return replace(placed, id=name, epoch=name if rewrites else prior.epoch)

    def encode(self) -> bytes:
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.init}
        return json.dumps({**values, "cuts": [vars(cut) for cut in self.cuts], "added": vars(self.added)}).encode()

    @classmethod
    def decode(cls, encoded: bytes) -> "Fold":
        values: Json = {key: tuple(one) if isinstance(one, list) else one for key, one in json.loads(encoded).items()}
        values["cuts"] = tuple(Cut(**cut) for cut in values["cuts"])
        values["added"] = Added(**values["added"])
        values["edits"] = {
            int(start): {ref: Edit(*edit) for ref, edit in edits.items()} for start, edits in values["edits"].items()
        }
        return cls(**values)


NO_FOLD = Fold()
