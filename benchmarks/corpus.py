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
