"""Your own agent loop: fit, send, observe. The fake provider stands in for a model with a small window."""

import json

from openai import OpenAI

import ctxfold
from ctxfold.testing import FakeProvider, Reply

TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
SCRIPT = [*(Reply(calls=[("read", {"path": f"src/part_{n}.py"})]) for n in range(30)), "All thirty are fine."]


def read(path):
    return "\n".join(f"def check_{n}(value):  # {path}\n    return value > {n}" for n in range(40))


ctx = ctxfold.ContextManager(window=8_000, reserve=500)
messages = [{"role": "user", "content": "Review every file in src."}]

with (
    FakeProvider(window=8_000, replies=SCRIPT) as provider,
    OpenAI(base_url=f"{provider.url}/v1", api_key="x") as client,
):
    while True:
        fitted = ctx.fit({"model": "gpt-5", "tools": TOOLS, "messages": messages})
        response = client.chat.completions.create(**fitted.request)
        ctx.observe(fitted, response)
        if fitted.report.folded:
            print(fitted.report)
        messages.append(reply := response.choices[0].message)
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            result = read(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

print(reply.content, ctx.totals, sep="\n")
