"""A wrapped client against a local server whose window nobody has stated. The first overflow teaches it."""

from openai import OpenAI

import ctxfold
from ctxfold.testing import FakeProvider

provider = FakeProvider(window=3_000, replies=lambda body: "Noted. " * 100)
messages = []

with provider, ctxfold.wrap(OpenAI(base_url=f"{provider.url}/v1", api_key="x")) as client:
    for turn in range(30):
        messages.append({"role": "user", "content": f"Remember that shelf {turn} holds {turn * 7} mugs."})
        response = client.chat.completions.create(model="my-model", max_tokens=400, messages=messages)
        messages.append(response.choices[0].message)

print(f"Replies: {len(provider.requests)}. Overflows, which the loop never saw: {len(provider.refusals)}.")
print(f"The latest request still has the first one: {'shelf 0 holds' in str(provider.requests[-1])}")
