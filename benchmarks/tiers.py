"""What each tier saves alone, on whole conversations. Usage: python benchmarks/tiers.py CORPUS"""

import logging
import sys
from collections import Counter
from pathlib import Path

from corpus import conversations

import ctxfold


def main(folder):
    logging.disable()
    tokens, messages = Counter(), Counter()
    for conversation in conversations(folder):
        request, dialect = conversation["request"], conversation["dialect"]
        history = request.get("messages") or request["input"]
        ctx = ctxfold.ContextManager(200_000, dialect=dialect)
        capping = ctxfold.Policy(mode="manual", tiers=["cap"], max_result_tokens=14_400)
        results = {
            "whole": history,
            "cap (as at a window of 72,000)": ctxfold.ContextManager(10**7, dialect=dialect, policy=capping)
            .fit(history)
            .request,
            "prune": ctxfold.prune(history, dialect=dialect),
            "importance_filter": ctxfold.importance_filter(history, dialect=dialect),
            "rolling_window": ctxfold.rolling_window(history, dialect=dialect),
            "summarize, no model": [ctx.summarize(history).to_message()],
        }
        for name, result in results.items():
            tokens[name] += ctx.count(result)
            messages[name] += len(result)
    for name in tokens:
        saved = 1 - tokens[name] / tokens["whole"]
        print(f"{name:32} {tokens[name]:>10,} tokens, {saved:6.1%} saved, {messages[name]:>6,} messages")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
