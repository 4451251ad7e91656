import subprocess
import sys
from pathlib import Path

import pytest

from ctxfold.errors import ContextError
from ctxfold.store.memory import MemoryStore
from ctxfold.store.opening import open_store


@pytest.mark.parametrize("where", [None, ":memory:", "sqlite:///:memory:"])
def test_no_place_means_memory(where):
    assert isinstance(open_store(where), MemoryStore)


@pytest.mark.parametrize(
    "where", ["a b.db", Path("a b.db"), "~/a b.db", "sqlite:///a%20b.db", "sqlite:///~/a b.db", "sqlite:///{}/a b.db"]
)
def test_a_path_or_a_url_names_the_file(where, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    store = open_store(where.format(tmp_path) if isinstance(where, str) else where)
    monkeypatch.chdir(tmp_path.parent)
    store.put([])
    assert (tmp_path / "a b.db").exists()


@pytest.mark.parametrize("where", ["mysql://me:hunter2@db/x", "sqlite://me:hunter2@db", "sqlite:///x?k=hunter2", ""])
def test_anything_else_is_refused_without_its_password(where):
    with pytest.raises(ContextError) as caught:
        open_store(where)
    assert "hunter2" not in str(caught.value)


def test_postgresql_without_its_extra_names_the_install_command():
    code = "import sys; sys.modules['psycopg'] = None; import ctxfold; ctxfold.ContextManager(store='postgres:///x')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ContextError: PostgreSQL needs an extra: pip install '.[postgres]'" in done.stderr
