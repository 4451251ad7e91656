import json
import sys

import pytest

from ctxfold import ContextManager
from ctxfold.cli import main
from tests.support_memory import long_talk


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(text, *options):
        (file := tmp_path / "request.json").write_text(text)
        monkeypatch.setattr(sys, "argv", ["ctxfold", "summarize", str(file), *options])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, *capsys.readouterr()

    return run


def test_summarize_writes_markdown_or_json_of_the_size_asked(run, dialect):
    request = long_talk(dialect).request()
    assert run(json.dumps(request))[:2] == (0, ContextManager().summarize(request).to_markdown() + "\n")
    _, out, _ = run(json.dumps(request), "--json", "--max-tokens", "120")
    assert json.loads(out) == ContextManager().summarize(request, 120).to_dict()


@pytest.mark.parametrize(("text", "why"), [("{", "not JSON"), ("[]", "empty list")])
def test_summarize_explains_a_bad_file(run, text, why):
    code, out, err = run(text)
    assert code and not out and why in err
