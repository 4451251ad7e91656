import pytest

from ctxfold.store.memory import MemoryStore
from ctxfold.store.sqlite import SqliteStore


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now

    def wait(self, days):
        self.now += days * 86_400


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def memory(clock):
    return MemoryStore(max_age_days=30, clock=clock)


@pytest.fixture
def sqlite(path, clock):
    store = SqliteStore(path, clock=clock)
    yield store
    store.close()


@pytest.fixture(params=["memory", "sqlite"])
def store(request):
    """Each kind of store, empty, on `clock`, keeping rows for 30 days. A parameter names the fixture that makes it."""
    return request.getfixturevalue(request.param)
