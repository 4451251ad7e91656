"""Keep only the fitted history, restart, and still read back what was removed."""

import tempfile
from pathlib import Path

import ctxfold

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "context.db")
    ctx = ctxfold.ContextManager(window=6_000, reserve=500, store=store)
    messages = [{"role": "user", "content": "检查每个仓库的库存。"}]
    for n in range(30):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "stock", "arguments": f'{{"depot": {n}}}'}}
        rows = "\n".join(f"货号 SKU_{n}_{row}：库存 {n * row} 件" for row in range(40))
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": rows},
        ]
        messages = ctx.fit(messages).request
    ctx.close()

    restarted = ctxfold.ContextManager(window=6_000, reserve=500, store=store)
    print(restarted.recall(restarted.fit(messages), query="SKU_2_17"))
    restarted.close()
