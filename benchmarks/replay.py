"""How long a replay takes beside parsing and tokenizing the same log, and how its time and memory grow.

    uv run python -m benchmarks.replay LOG... [--window 80000] [--reserve 16000]

Times are CPU seconds, the least of several runs, after one that loads the tokenizer and the price catalog. A policy's
time is for a replay of it alone, from the file to the figures.
"""

import argparse
import gzip
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ctxfold.analysis import logs
from ctxfold.analysis.replay import replay
from ctxfold.analysis.replay.policies import DEFAULTS
from ctxfold.analysis.transcript import Settings, Transcript
from ctxfold.counting.tokens import o200k

_RUNS = 5
_IDS = ("id", "call_id", "tool_use_id", "tool_call_id")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--window", type=int, default=80_000)
    parser.add_argument("--reserve", type=int, default=16_000)
    parser.add_argument("--growth", action="store_true", help="also replay each history ten times over")
    options = parser.parse_args()
    settings = Settings(options.window, options.reserve)
    print(f"{'log':26}{'parse, tokenize':>16}", *(f"{name:>8}" for name in DEFAULTS))
    for path in options.logs:
        floor = least(partial(parse_and_tokenize, path, longest(path)))
        times = [least(partial(run, path, settings, [name])) for name in DEFAULTS]
        print(f"{path.name:26}{floor * 1000:13.1f} ms", *(f"{own / floor:7.1f}x" for own in times))
    for path in options.logs if options.growth else ():
        growth(path, settings)


def growth(path: Path, settings: Settings) -> None:
    conversation, figures = longest(path), []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            request = conversation.request_at(0)
            history = [renamed(one, copy) for copy in range(times) for one in conversation.messages]
            key = "input" if conversation.dialect == "responses" else "messages"
            file = Path(folder, f"{times}.json")
            file.write_text(json.dumps(history if isinstance(request, list) else {**request, key: history}))
            work = partial(run, file, settings, DEFAULTS)
            figures.append((least(work, 3 if times == 1 else 1), peak_memory(work)))
    (short, small), (long, large) = figures
    print(
        f"{path.name:26}ten times as long, all policies: {short:.2f} s to {long:.2f} s ({long / short:.1f}x), "
        f"{small / 1e6:.1f} MB to {large / 1e6:.1f} MB ({large / small:.1f}x)"
    )


def longest(path: Path) -> logs.Conversation:
    return max(logs.read(path), key=lambda one: len(one.messages))


def run(path: Path, settings: Settings, policies: Any) -> None:
    replay(Transcript(longest(path), settings), policies)


def parse_and_tokenize(path: Path, conversation: logs.Conversation) -> None:
    """Only the conversation's own strings are tokenized, not the log's bookkeeping."""
    data = path.read_bytes()
    data = gzip.decompress(data) if path.suffix == ".gz" else data
    for document in data.split(b"\n") if ".jsonl" in path.suffixes else [data]:
        if document.strip():
            json.loads(document)
    o200k("\n".join(strings(conversation.request)))


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings(child)


def renamed(value: Any, copy: int) -> Any:
    """With ids of its own, so that the copies of a history pair up as a real one would."""
    if isinstance(value, dict):
        return {key: f"{one}_{copy}" if key in _IDS else renamed(one, copy) for key, one in value.items()}
    return [renamed(one, copy) for one in value] if isinstance(value, list) else value


def least(work: Callable[[], None], runs: int = _RUNS) -> float:
    times = []
    for _ in range(runs + 1):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_memory(work: Callable[[], None]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    main()
