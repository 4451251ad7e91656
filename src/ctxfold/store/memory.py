"""The default store: in memory, and bounded. The rows used least lately go first."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Sequence

from ctxfold.store.base import Row

MOST_BYTES = 128 * 2**20
_BYTES_A_ROW = 400


class MemoryStore:
    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most = most_bytes
        self._lock = threading.Lock()
        self._rows: dict[str, dict[bytes, Row]] = defaultdict(dict)
        self._used: OrderedDict[tuple[str, bytes], None] = OrderedDict()
        self._size = 0

    def last(self, kind: str, keys: Sequence[bytes]) -> Row | None:
        with self._lock:
            rows = self._rows[kind]
            if (key := next(filter(rows.__contains__, reversed(keys)), None)) is None:
                return None
            self._used.move_to_end((kind, key))
            return rows[key]

    def put(self, rows: Sequence[Row], *, replacing: Sequence[Row] = ()) -> bool:
        with self._lock:
            if any((old := self._rows[row.kind].get(row.key)) and 0 < row.version <= old.version for row in rows):
                return False
            for row in (*replacing, *rows):
                self._drop(row.kind, row.key)
            for row in rows:
                self._rows[row.kind][row.key] = row
                self._used[row.kind, row.key] = None
                self._size += len(row.value) + _BYTES_A_ROW
            while self._size > self._most and len(self._used) > len(rows):
                self._drop(*next(iter(self._used)))
            return True

    def forget(self, scope: bytes, keys: Collection[bytes] | None = None, owners: Collection[str] = ()) -> None:
        wanted = None if keys is None else set(keys)
        with self._lock:
            for row in [row for rows in self._rows.values() for row in rows.values() if row.scope == scope]:
                if wanted is None or row.key in wanted or row.owner in owners:
                    self._drop(row.kind, row.key)

    def _drop(self, kind: str, key: bytes) -> None:
        if row := self._rows[kind].pop(key, None):
            del self._used[kind, key]
            self._size -= len(row.value) + _BYTES_A_ROW
