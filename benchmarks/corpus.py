"""Loads a corpus of recorded conversations for the benchmarks."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def conversations(folder: str | Path) -> Iterator[dict[str, Any]]:
    """Each `*.json.gz` in `folder`, or in its `conversations/`, decoded and with its `name` added."""
    root = Path(folder)
    if (root / "conversations").is_dir():
        root /= "conversations"
    paths = sorted(root.glob("*.json.gz"))
    if not paths:
        raise SystemExit(f"No conversations in {root}")
    for path in paths:
        yield {**json.loads(gzip.decompress(path.read_bytes())), "name": path.name.removesuffix(".json.gz")}


def history(conversation: dict[str, Any]) -> list[Any]:
    return conversation["request"][_key(conversation)]


def request(conversation: dict[str, Any], messages: list[Any]) -> dict[str, Any]:
    """Its request with these messages, for a model whose tokens are o200k's."""
    return {**conversation["request"], "model": "reference-model", _key(conversation): messages}


def _key(conversation: dict[str, Any]) -> str:
    return "input" if conversation["dialect"] == "responses" else "messages"
