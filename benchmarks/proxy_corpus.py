"""Every call of every conversation through the proxy, with the official SDKs, streamed and not.

    uv run python benchmarks/proxy_corpus.py CORPUS [NAME ...]

The strict fake provider must refuse none, and must get what the library sends for the same history and bills.
"""

import sys
import time
import warnings
from collections import Counter
from typing import Any

from anthropic import Anthropic
from corpus import conversations
from openai import OpenAI
from proxy_stack import KEY, proxy

import ctxfold
from ctxfold.testing import FakeProvider

WINDOW, RESERVE = 72_000, 8_000


def create(url: str, dialect: str, key: str) -> Any:
    if dialect == "anthropic":
        return Anthropic(base_url=url, api_key=key, max_retries=0, timeout=300).messages.create
    client = OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
    return client.chat.completions.create if dialect == "chat" else client.responses.create


def replay(talk: dict[str, Any], url: str, provider: FakeProvider) -> Counter[str]:
    dialect, ctx, tally = talk["dialect"], ctxfold.ContextManager(WINDOW, RESERVE), Counter[str]()
    key = "input" if dialect == "responses" else "messages"
    whole, streamed = (create(url, dialect, f"{KEY}-{talk['name']}-{way}") for way in ("whole", "streamed"))
    usage = {"stream_options": {"include_usage": True}} if dialect == "chat" else {}
    model = talk["calls"][-1].get("model") or "gpt-5"
    fields = {"model": model} | ({"max_tokens": RESERVE} if dialect == "anthropic" else {})
    for call in talk["calls"]:
        request = {**fields, **talk["request"], key: talk["request"][key][: call["end"]]}
        fitted = ctx.fit(request, dialect=dialect)
        # By way of `extra_body`, or the SDK's walk over each history would take most of the time.
        named: dict[str, Any] = {**fields, key: []}
        ctx.observe(fitted, whole(**named, extra_body=request))
        assert list(streamed(**named, stream=True, extra_body=request | usage))
        expected = [fitted.body, {**fitted.body, **usage, "stream": True}]
        tally.update(sent=2, folds=fitted.report.folded, refused=len(provider.refusals))
        tally.update(different=sum(one != other for one, other in zip(provider.requests, expected, strict=True)))
        provider.requests.clear()
        provider.refusals.clear()
    return tally


def main(folder: str, *names: str) -> None:
    warnings.filterwarnings("ignore", "The model .* is deprecated")
    total, start = Counter[str](), time.monotonic()
    with FakeProvider(WINDOW) as provider, proxy(provider.url, f"--window={WINDOW}", f"--reserve={RESERVE}") as server:
        for talk in conversations(folder):
            if not names or talk["name"] in names:
                total.update(tally := replay(talk, server.url, provider))
                print(f"{talk['name']:<22}{dict(tally)}", flush=True)
        print(f"{'all':<22}{dict(total)} in {time.monotonic() - start:.0f} s; the proxy's CPU: {server.cpu():.0f} s")
    sys.exit(bool(total["refused"] or total["different"]))


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
