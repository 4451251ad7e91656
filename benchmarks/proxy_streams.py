"""200 streams at once for a minute: whether any is lost or mixed up, the proxy's memory, and the time that it adds.

    uv run python benchmarks/proxy_streams.py [SECONDS]

Each client is an agent with a key of its own. Its history grows by a step a turn, is folded, and at 14 steps gives way
to a new task. The agents begin at different steps, so the history that is in use stays the same size, and memory should
too. The same load first goes straight to the provider. The time added is the difference between the runs' percentiles.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from proxy_stack import EVENTS, GAP, KEY, Server, helper, percentile, proxy, started

CLIENTS, WINDOW, STEPS = 200, 8_000, 14


@dataclass
class Tally:
    first: list[float] = field(default_factory=list)  # from sending a request to its first event
    each: list[float] = field(default_factory=list)  # from the provider's sending an event to its arrival
    outcomes: Counter[str] = field(default_factory=Counter)


def step(name: str) -> list[dict[str, Any]]:
    call = {"id": name, "type": "function", "function": {"name": "read", "arguments": json.dumps({"path": name})}}
    text = "\n".join(f"line {at} of {name} holds the queue until a worker takes it" for at in range(40))
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": text}]


async def agent(session: aiohttp.ClientSession, url: str, number: int, seconds: float, tally: Tally) -> None:
    end = time.monotonic() + seconds
    await asyncio.sleep(number / CLIENTS * EVENTS * GAP)
    messages = [{"role": "user", "content": f"Task {number}."}]
    messages += [message for at in range(number % STEPS) for message in step(f"old{at}")]
    while time.monotonic() < end:
        name, got = f"s{number}-{len(tally.first)}", list[str]()
        if len(messages) > 2 * STEPS:
            messages = [{"role": "user", "content": f"Task {name}."}]
        messages += step(name)
        headers = {"authorization": f"Bearer {KEY}{number}", "x-stream": name}
        body, start = {"model": "gpt-5", "messages": messages, "stream": True}, time.monotonic()
        async with session.post(f"{url}/v1/chat/completions", json=body, headers=headers) as response:
            async for line in response.content:
                if b'"delta"' in line:
                    label, _, sent = json.loads(line[5:])["choices"][0]["delta"]["content"].rpartition(" ")
                    tally.each.append(time.monotonic() - float(sent))
                    tally.first += [] if got else [time.monotonic() - start]
                    got.append(label)
                elif b"[DONE]" in line:
                    got.append("end")
        whole = got == [*(f"{name} {at}" for at in range(EVENTS)), "end"]
        tally.outcomes.update(
            ["whole" if whole else "LOST OR MIXED", response.headers.get("x-ctxfold-action", "direct")]
        )


async def load(server: Server, seconds: float) -> Tally:
    tally, cpu, memory = Tally(), server.cpu(), []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.timeout(seconds + 60):
        agents = asyncio.gather(*(agent(session, server.url, number, seconds, tally) for number in range(CLIENTS)))
        for _ in range(2):
            await asyncio.sleep(seconds / 2)
            memory.append(server.memory())
        await agents
    print(f"  {dict(tally.outcomes)}, {server.cpu() - cpu:.1f} s of CPU")
    print(f"  memory: {memory[0]:.1f} MiB halfway, {memory[1]:.1f} at the end ({memory[1] / memory[0] - 1:+.1%})")
    return tally


def main(seconds: float = 60) -> None:
    with started(*helper()) as provider:
        print("direct")
        direct = asyncio.run(load(provider, seconds / 3))
        print("through ctxfold")
        with proxy(provider.url, f"--window={WINDOW}", "--reserve=500") as server:
            ours = asyncio.run(load(server, seconds))
    for what, name in (("to the first event", "first"), ("for each event", "each")):
        for share in (0.5, 0.99):
            without, through = (percentile(getattr(tally, name), share) * 1e3 for tally in (direct, ours))
            print(f"p{share * 100:.0f} {what}: {through - without:.2f} ms added ({without:.2f} -> {through:.2f})")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
