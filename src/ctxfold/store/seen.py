"""What a store's file is known to hold and to lack, so that asking again costs no query."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse

from ctxfold.store.base import Row
from ctxfold.store.expiry import BYTES_A_ROW

_MOST_BYTES = 32 * 2**20
_BYTES_A_KEY = 100


class Seen:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, bytes], tuple[Row, float]] = {}
        self._absent: dict[str, set[bytes]] = defaultdict(set)
        self._size = 0
        self._epoch = 0

    def check(self, epoch: int) -> None:
        """Start again if the file has changed, or if this has grown too large."""
        if epoch != self._epoch or self._size > _MOST_BYTES:
            self._epoch = epoch
            self.clear()

    def clear(self) -> None:
        self._rows.clear()
        self._absent.clear()
        self._size = 0

    def candidates(self, kind: str, keys: Sequence[bytes]) -> Iterator[bytes]:
        """The keys that may have a row, last first."""
        return filterfalse(self._absent[kind].__contains__, reversed(keys))

    def get(self, kind: str, key: bytes) -> tuple[Row, float] | None:
        """A row, and the time of its last recorded use."""
        return self._rows.get((kind, key))

    def found(self, row: Row, used: float) -> None:
        self._rows[row.kind, row.key] = row, used
        self._size += len(row.value) + BYTES_A_ROW

    def missed(self, kind: str, keys: Sequence[bytes]) -> None:
        self._absent[kind].update(keys)
        self._size += len(keys) * _BYTES_A_KEY

    def changed(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows.pop((row.kind, row.key), None)
            self._absent[row.kind].discard(row.key)
