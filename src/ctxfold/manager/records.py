"""Folds and bills, to and from a store."""

import json
from dataclasses import astuple
from functools import lru_cache
from hashlib import sha256

from ctxfold.counting.calibration import Ratio, Reading
from ctxfold.counting.tokens import Meter
from ctxfold.dialects.log import Log
from ctxfold.folding.fold import NO_FOLD, Fold
from ctxfold.store.base import Row, Store

_BILL_REACH = 128  # messages. A conversation that has grown by more since its last bill has little use for it.


def digest(*names: str) -> bytes:
    return sha256(json.dumps(names).encode()).digest()[:16]


class Records:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._decode = lru_cache(maxsize=64)(Fold.decode)

    def fold(self, log: Log) -> Fold:
        """The latest fold that was made on this history or on a prefix of it."""
        row = self._store.last("fold", log.chain)
        return self._decode(row.value) if row else NO_FOLD

    def save_fold(self, scope: bytes, log: Log, fold: Fold) -> bool:
        """False if another thread got there first."""
        return self._store.put([Row("fold", log.chain[-1], fold.encode(), scope, fold.id, len(fold.lineage) + 1)])

    def calibration(self, scope: bytes, log: Log) -> tuple[Ratio, Reading | None]:
        meter = log.dialect.meter
        ratio = self._store.last("model", [_model_key(scope, meter)])
        bill = self._store.last("bill", log.chain[-_BILL_REACH:])
        reading = None
        if bill and bill.owner == _model_key(scope, meter).hex():
            end, epoch, raw, billed, output, level = json.loads(bill.value)
            reading = Reading(end, epoch, raw, billed, output, (level[0], level[1]))
        return Ratio(*json.loads(ratio.value)) if ratio else Ratio(meter.ratio), reading

    def save_calibration(self, scope: bytes, log: Log, ratio: Ratio, reading: Reading, last: Reading | None) -> None:
        model = _model_key(scope, log.dialect.meter)
        rows = [
            Row("model", model, json.dumps(astuple(ratio)).encode(), scope),
            Row("bill", log.chain[-1], json.dumps(astuple(reading)).encode(), scope, model.hex()),
        ]
        self._store.put(rows, replacing=[Row("bill", log.chain[last.end], b"", scope)] if last else [])


@lru_cache(maxsize=256)
def _model_key(scope: bytes, meter: Meter) -> bytes:
    return digest(scope.hex(), meter.model.name, "o200k" if meter.is_default else "own")
