"""How well earlier bills predict the growth of the next. Usage: python benchmarks/counting.py CORPUS"""

import logging
import re
import statistics
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from corpus import conversations

import ctxfold

FAMILIES = {"gpt": "GPT-5.3 to 5.5", "gemini": "Gemini 3 Pro", "4-[78]": "Claude 4.7", "claude": "Claude 4.5, 4.6"}
LEAST = 1_500


def errors(conversation):
    """Nothing is cut, so that each request is the one that was billed."""
    ctx = ctxfold.ContextManager(10**8, dialect=conversation["dialect"], policy=ctxfold.Policy(mode="never"))
    whole = conversation["request"]
    key = "input" if "input" in whole else "messages"
    compactions = [summary["end"] for summary in conversation.get("recorded_summaries", [])]

    def request(call):
        return {**whole, "model": call["model"], key: whole[key][: call["end"]]}

    for call, following in pairwise(one for one in conversation["calls"] if one.get("input_tokens")):
        usage = {"input_tokens": call["input_tokens"], "output_tokens": call["output_tokens"]}
        usage |= {"prompt_tokens": call["input_tokens"], "completion_tokens": call["output_tokens"]}
        ctx.observe(ctx.fit(request(call)), {"usage": usage})
        if following["model"] != call["model"] or any(call["end"] < end <= following["end"] for end in compactions):
            continue
        predicted = ctx.count(request(following)) - ctx.count(request(call))
        billed = following["input_tokens"] - call["input_tokens"]
        if predicted > LEAST:
            yield call["model"], abs(predicted - billed) / max(billed, 1)


def main(folder):
    logging.disable()
    found = defaultdict(list)
    for conversation in conversations(folder):
        for model, error in errors(conversation):
            found[next(name for pattern, name in FAMILIES.items() if re.search(pattern, model))].append(error)
    for family, values in sorted(found.items()):
        print(f"{family:16} {len(values):4} steps, median error {statistics.median(values):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
