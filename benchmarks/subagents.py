"""A scripted job that reads 30 large files, with and without sub-agents: python benchmarks/subagents.py

The model is a script, so this measures what the loop sends, and not whether a real model would delegate.
"""

import json
import re
from typing import Any

from anthropic import Anthropic
from openai import OpenAI

import ctxfold
from ctxfold.agent import Agent
from ctxfold.testing import FakeProvider, Reply

WINDOW = 1_000_000  # so that the job without sub-agents is not folded either
PARENT, CHILD = "MARKER-OF-THE-PARENT", "MARKER-OF-A-FILE"


def measure(dialect: str, *, delegating: bool, lines: int = 250) -> dict[str, Any]:
    paths = [f"src/part_{number}.py" for number in range(30)]

    def read(path: str) -> str:
        """Read a file."""
        filler = [f"def step_{at}(queue): return queue.take({at * 7}, wait=True)" for at in range(lines)]
        return "\n".join([f"# {CHILD}", *filler, f"FINDING<{path} has {lines} steps>"])

    def model(body: dict[str, Any]) -> Reply:
        seen = json.dumps(body)
        found = list(dict.fromkeys(re.findall(r"FINDING<.*?>", seen)))
        task = re.search(r"Review only (.*?)\. ", seen) if PARENT not in seen else None
        wanted = task[1].split() if task else paths
        if not (left := [path for path in wanted if not any(path in finding for finding in found)]):
            return Reply("\n".join(found))
        if delegating and not task:
            tasks = [f"Review only {' '.join(left[at : at + 5])}. Report." for at in range(0, len(left), 5)]
            return Reply(calls=[("delegate", {"task": task}) for task in tasks])
        return Reply(calls=[("read", {"path": left[0]})])

    with FakeProvider(WINDOW, replies=model) as provider:
        sdk, url = (Anthropic, provider.url) if dialect == "anthropic" else (OpenAI, provider.url + "/v1")
        with sdk(base_url=url, api_key="x") as client:
            ctx = ctxfold.ContextManager(WINDOW, policy=ctxfold.Policy(subagents=delegating))
            agent = Agent(ctxfold.wrap(client, ctx), "scripted", system=PARENT, tools=[read], dialect=dialect)
            result = agent.run(f"Review the 30 files. {PARENT}")
    bodies = [(body, json.dumps(body)) for body in provider.requests]
    parents = [(body, text) for body, text in bodies if "Review the 30 files" in text]
    children = [text for _, text in bodies if "You work for another agent" in text]
    return {
        "findings": result.text.count("FINDING"),
        "parent_peak": _billed(parents[-1][0], dialect),  # nothing is folded, so the last request is the largest
        "calls": result.usage.calls,
        "input_tokens": result.usage.input_tokens,
        "crossed_up": sum(CHILD in text for _, text in parents) if delegating else None,
        "crossed_down": sum(PARENT in text for text in children) if delegating else None,
    }


def _billed(body: dict[str, Any], dialect: Any) -> int:
    usage = FakeProvider(WINDOW).send(body, dialect=dialect)["usage"]
    keys = ("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return sum(usage.get(key) or 0 for key in keys)


if __name__ == "__main__":
    for name in ("chat", "anthropic", "responses"):
        alone, helped = (measure(name, delegating=delegating) for delegating in (False, True))
        print(f"{name}: the parent's peak is {1 - helped['parent_peak'] / alone['parent_peak']:.1%} smaller")
        print(f"  without {alone}\n  with    {helped}")
