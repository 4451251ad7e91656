"""What a store does. It holds bytes, and knows nothing of what they mean."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol


class StoreError(Exception):
    """The store could not be read or written. Fitting goes on without it."""


class Row(NamedTuple):
    kind: str
    key: bytes  # unique within its kind, across all scopes
    value: bytes
    scope: bytes  # a hash of the caller's scope
    owner: str = ""  # the fold that it belongs to
    version: int = 0  # if above zero, it replaces only a row of a lower version


class Store(Protocol):
    """Safe to call from many threads. Any method may raise `StoreError`."""

    def last(self, kind: str, keys: Sequence[bytes]) -> Row | None:
        """The row of the last of `keys` that has one. Finding a row counts as using it."""

    def put(self, rows: Sequence[Row], *, replacing: Sequence[Row] = ()) -> bool:
        """Write all of `rows` and delete `replacing`, or if a version forbids one of them, nothing, and say so."""

    def forget(self, scope: bytes, keys: Collection[bytes] | None = None, owners: Collection[str] = ()) -> None:
        """Erase the scope's rows that have one of these keys or owners. Without `keys`, erase them all."""
