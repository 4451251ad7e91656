"""Every Python example in the docs runs, and every link leads somewhere."""

import asyncio
import re
import runpy
from pathlib import Path

import pytest

import ctxfold

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
}
FRAMEWORKS = ("langchain", "langchain_openai", "langchain_anthropic", "langgraph", "pydantic_ai", "agents")


@pytest.mark.parametrize("name", BLOCKS)
def test_an_example_in_the_docs_runs(name, tmp_path, monkeypatch):
    for module in re.findall(r"^(?:from|import) (\w+)", BLOCKS[name], re.M):
        if module in FRAMEWORKS:
            pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "example.py").write_text(BLOCKS[name], "utf-8")
    with asyncio.Runner():  # the frameworks' `run_sync` would open a loop and leave it open
        runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_script_runs_and_prints(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_loads_and_is_documented():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in ctxfold.__all__ if not getattr(ctxfold, name) or f"`{name}" not in reference] == []


def test_every_policy_setting_is_documented():
    reference = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [name for name in vars(ctxfold.Policy()) if f"`{name}`" not in reference] == []
