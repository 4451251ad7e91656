"""The time and memory of a cold fit, and how they grow. Usage: python benchmarks/speed.py CORPUS"""

import gc
import json
import sys
import time
import tracemalloc
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

from corpus import conversations

import ctxfold
from ctxfold.counting.tokens import o200k


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings(child)


def long_history(folder, tokens):
    """The corpus's Anthropic conversations, joined until they reach this size."""
    requests = (one["request"] for one in conversations(folder) if one["dialect"] == "anthropic")
    messages, size = [], 0
    for message in chain.from_iterable(request["messages"] for request in requests):
        messages.append(message)
        size += sum(o200k(text) for text in strings(message) if len(text) < 200_000)
        if size >= tokens and message["role"] == "user":
            break
    return {"model": "any", "max_tokens": 8_000, "system": "You are an agent.", "messages": messages}


def short_steps(count):
    messages = [{"role": "user", "content": "Check every file."}]
    for n in range(count // 2):
        function = {"name": "read", "arguments": json.dumps({"path": f"src/module_{n}.py"})}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": f"c{n}", "type": "function", "function": function}]}
        )
        messages.append(
            {"role": "tool", "tool_call_id": f"c{n}", "content": f"def check_{n}(value):\n    return {n}\n" * 4}
        )
    return {"model": "any", "messages": messages}


def seconds(work, runs=5):
    """The least CPU time of a few runs."""
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak(work):
    tracemalloc.start()
    work()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size / 2**20


def cold(request):
    return lambda: ctxfold.ContextManager(200_000, 20_000).fit(request)


def floor(text):
    texts = [one for one in strings(json.loads(text)) if len(one) < 200_000]  # not the pictures
    return lambda: (json.loads(text), sum(map(o200k, texts)))


def first_sight(fits, text):
    """In a new process, whose tokenizer is loaded but has not yet memorised this text's words."""
    cold(short_steps(8_000))()
    work = cold(json.loads(text)) if fits else floor(text)
    return seconds(work, 1)


def main(folder):
    request = long_history(folder, 1_000_000)
    text = json.dumps(request)
    print(f"1,000,000 tokens, {len(request['messages']):,} messages, {len(text) / 2**20:.1f} MiB of JSON")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        new = [min(pool.apply(first_sight, (fits, text)) for _ in range(3)) for fits in (False, True)]
    for name, (base, fit) in {"first sight": new, "repeated": map(seconds, (floor(text), cold(request)))}.items():
        print(f"  {name}: parse and tokenize {base * 1000:.0f} ms, fit {fit * 1000:.0f} ms, {fit / base:.1f} times")
    print(f"  peak memory of the fit {peak(cold(request)):.0f} MiB")
    small, large = (short_steps(count) for count in (10_000, 100_000))
    times, sizes = [seconds(cold(one), 3) for one in (small, large)], [peak(cold(one)) for one in (small, large)]
    print(f"10,000 and 100,000 messages: {times[0]:.2f} and {times[1]:.2f} s, {times[1] / times[0]:.1f} times")
    print(f"  {sizes[0]:.0f} and {sizes[1]:.0f} MiB, {sizes[1] / sizes[0]:.1f} times")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
