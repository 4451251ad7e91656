"""Answers to the model's calls to ctxfold's own tools. Its mistakes get an answer too, and not an exception."""

import json
from collections.abc import Mapping
from typing import Any

from ctxfold.folding.decide import Decision
from ctxfold.history import MARK
from ctxfold.manager.engine import Engine
from ctxfold.manager.memory import recall
from ctxfold.recall.answers import TOOL


class _Mistake(Exception):
    pass


def answer(engine: Engine, decision: Decision, name: str, arguments: Mapping[str, Any] | str) -> str:
    if not name.endswith(TOOL.name):
        raise ValueError(f"{name!r} is not one of ctxfold's tools")
    try:
        given = _parsed(arguments)
        query, ref = _text(given, "query"), _text(given, "ref")
        if not (query or ref):
            raise _Mistake("give a ref or a query")
        return recall(engine.records, decision, query, ref, _page(given))
    except _Mistake as mistake:
        return f"{MARK}{mistake}.]"


def _parsed(arguments: Mapping[str, Any] | str) -> Mapping[str, Any]:
    try:
        given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, Mapping):
        raise _Mistake("the arguments must be a JSON object")
    return given


def _text(given: Mapping[str, Any], key: str) -> str:
    if not isinstance(value := given.get(key) or "", str | int):
        raise _Mistake(f"{key} must be a string")
    return str(value).strip()


def _page(given: Mapping[str, Any]) -> int:
    page = _text(given, "page") or "1"
    if not (page.isdecimal() and len(page) < 9 and int(page)):
        raise _Mistake("page must be a whole number from 1")
    return int(page)
