import multiprocessing
import os

import pytest

from ctxfold.store.base import Row
from ctxfold.store.sqlite import SqliteStore

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),  # other tests may have left threads
]


def start(work, *arguments):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def pair(key):
    return [Row(kind, key, key * 500, b"s", key.hex(), 1) for kind in ("fold", "text")]


def test_processes_that_start_on_one_new_file_each_win_different_rows(path):
    wins = multiprocessing.SimpleQueue()

    def race():
        store = SqliteStore(path)
        wins.put(sum(store.put(pair(bytes([number]))) for number in range(30)))

    for process in [start(race) for _ in range(4)]:
        process.join()
        assert process.exitcode == 0
    assert sum(wins.get() for _ in range(4)) == 30


def test_a_child_goes_on_with_an_inherited_store_after_the_parent_closes_it(sqlite):
    sqlite.put(pair(b"parent"))
    ours, theirs = multiprocessing.Pipe()

    def child():
        theirs.send(sqlite.put(pair(b"before")))
        theirs.recv()
        sqlite.put(pair(b"after"))

    process = start(child)
    theirs.close()
    assert ours.recv()
    sqlite.close()
    ours.send("closed")
    process.join()
    assert sqlite.stats().rows == {"fold": 3, "text": 3}


def test_a_killed_writer_loses_nothing_that_it_was_told_is_saved(sqlite):
    def write(turn, saved):
        for number in range(10**6):
            key = f"{turn}.{number}".encode()
            sqlite.put(pair(key))
            saved.send(key)

    for turn in range(10):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        process = start(write, turn, theirs)
        theirs.close()
        keys = [ours.recv() for _ in range(turn + 1)]
        process.kill()
        process.join()
        assert all(sqlite.last(row.kind, [key]) == row for key in keys for row in pair(key))
        rows = sqlite.stats().rows
        assert rows["fold"] == rows["text"]
