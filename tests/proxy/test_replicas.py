"""Set CTXFOLD_TEST_POSTGRES to a store's URL to run these on PostgreSQL as well."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxfold.store.base import StoreError
from ctxfold.store.sqlite import SqliteStore
from ctxfold.testing import FakeProvider
from tests.support import Conversation


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return os.environ.get("CTXFOLD_TEST_POSTGRES") or pytest.skip("CTXFOLD_TEST_POSTGRES is not set")


def test_replicas_turn_about_send_what_one_proxy_would_though_one_is_killed(stage, store):
    key = uuid.uuid4().hex  # a scope that the database has not seen
    requests = Conversation("anthropic").user("Fix the queue.").work(40).requests(stream=True)
    with FakeProvider(5_000, ratio=1.3) as alone, FakeProvider(5_000, ratio=1.3) as shared:
        single = stage.proxy(alone, window=5_000)
        flags = ("--upstream", shared.url, "--window", 5_000, "--store", store)
        process, first = stage.process(*flags)
        second = stage.proxy(shared, window=5_000, store=store)
        for turn, request in enumerate(requests):
            if turn == len(requests) // 2:
                process.kill()
                process, first = stage.process(*flags)
            single.call("anthropic", request, key)
            (first, second)[turn % 2].call("anthropic", request, key)
    assert shared.requests == alone.requests and len(shared.requests) == len(requests)
    assert single.metric('folds_total{tier="window"}') > 1 and not shared.refusals


def test_replicas_that_fold_at_once_send_the_same_bytes(stage, store):
    upstream, key = stage.upstream(), uuid.uuid4().hex
    replicas = [stage.proxy(upstream, window=5_000, store=store) for _ in range(2)]
    request = Conversation("chat").user("Fix the queue.").work(40).request()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda proxy: proxy.call("chat", request, key), replicas * 2))
    assert len(upstream.posts) == 4 and len({seen.body for seen in upstream.posts}) == 1


def test_requests_are_still_fitted_when_the_database_goes_away(stage, tmp_path, monkeypatch):
    def gone(*args, **options):
        raise StoreError("gone")

    with FakeProvider(4_000) as provider:
        proxy = stage.proxy(provider, window=4_000, store=str(tmp_path / "store.db"))
        for turn, request in enumerate(Conversation("chat").user("Go.").work(30).requests()):
            if turn == 12:
                monkeypatch.setattr(SqliteStore, "last", gone)
                monkeypatch.setattr(SqliteStore, "put", gone)
            if turn == 24:
                assert proxy.get("/ctxfold/health").json() == {"status": "degraded"}
                assert proxy.post("/ctxfold/recall", json={"query": "queue"}).status_code == 503
                monkeypatch.undo()
            assert proxy.call("chat", request).status_code == 200
    assert proxy.metric('failures_total{where="store"}') > 0 and not provider.refusals
