"""An agent that talks to the fake provider through a manager, and the files and tools that it is given."""

import copy
import json

from ctxfold.testing import FakeProvider
from tests.support import Call, Conversation, history_of, prose, send, strings

DEFERRING = {"anthropic": "claude-opus-5-5", "responses": "gpt-5.5"}
TOPICS = ("weather", "invoice", "calendar", "translate", "stock", "recipe", "flight", "photo")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Agent:
    """`feeds_back` is "history" or "request": what it takes from each fitted request to make the next."""

    def __init__(self, ctx, dialect, model=None, *, feeds_back="", provider=None, **fields):
        self.ctx, self.talk, self.fields, self.feeds_back = ctx, Conversation(dialect, model), fields, feeds_back
        self.provider, self.fitted, self.usage = provider, None, None
        self.observes, self._stale = True, set()

    def ask(self, text="Fix the queue."):
        self.talk.user(text)
        return self.fit()

    def call(self, tool, result=None, **arguments):
        """One step. Without a `result`, the manager answers. Returns the result."""
        result = self.ctx.call_tool(self.fitted, tool, arguments) if result is None else result
        thinking = "Next." if self.talk.model == DEFERRING["anthropic"] else None
        self.talk.assistant("", Call(tool, arguments, result), thinking=thinking)
        self.fit()
        return result

    def read(self, path="main.py", tokens=40):
        self.call("read", prose(tokens, len(self.talk.messages)), path=path)
        return self.fitted

    def work_until_a_fold(self):
        for _ in range(100):
            if self.read(tokens=900).report.folded:
                return self.fitted
        raise AssertionError("it never folded")

    def request(self):
        return self.talk.request(**self.fields)

    def fit(self):
        request, last = self.request(), self.fitted
        untouched = copy.deepcopy(request)
        fitted = self.fitted = self.ctx.fit(request)
        assert request == untouched
        assert fitted.tokens <= fitted.report.budget
        if last and not fitted.report.folded:
            before, now = (plain(one.body) for one in (last, fitted))
            assert history_of(now)[: len(history_of(before))] == history_of(before)
            assert all(now.get(key) == before.get(key) for key in ("system", "instructions"))
            assert offered(fitted)[: len(offered(last))] == offered(last)
        self.provider = self.provider or FakeProvider(window=fitted.report.window)
        response = send(fitted, self.provider)
        assert fitted.report.folded or self.talk.model != DEFERRING["anthropic"] or not _dropped(response) - self._stale
        self._stale, self.usage = _dropped(response), response["usage"]
        if self.observes:
            self.ctx.observe(fitted, response)
        if self.feeds_back:
            self.talk.messages = list(history_of(fitted.request))
        if self.feeds_back == "request":
            self.fields = {key: value for key, value in fitted.request.items() if key not in ("messages", "input")}
        return fitted


def _dropped(response):
    return {one["path"] for one in response.get("input_transformations", ())}


def plain(body):
    """As the provider compares it: without markers, and with no difference between a string and one block of text."""
    if isinstance(body, list):
        blocks = [plain(child) for child in body]
        is_text = len(blocks) == 1 and isinstance(blocks[0], dict) and blocks[0].keys() == {"type", "text"}
        return blocks[0]["text"] if is_text else blocks
    return {k: plain(v) for k, v in body.items() if k != "cache_control"} if isinstance(body, dict) else body


def times(text, fitted):
    """How often the request holds `text`, outside a checkpoint."""
    return sum(one.count(text) for one in strings(fitted.body) if not one.startswith("<ctxfold-checkpoint>"))


def system_of(fitted):
    body = fitted.body
    return "\n".join(strings(body["messages"][0] if fitted.report.dialect == "chat" else _system_field(body)))


def _system_field(body):
    return body.get("system") or body.get("instructions")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def skill(name, body, description="Use it for releases."):
    return {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"}


def tool(dialect, name, description):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    if dialect == "anthropic":
        return {"name": name, "description": description, "input_schema": schema}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", **({"function": function} if dialect == "chat" else {**function, "strict": False})}


def catalog(dialect, each=5, tokens=20):
    """`read`, and so many tools for each topic."""
    named = [(f"{topic}_{n}", f"Look up the {topic}. {prose(tokens, n)}") for topic in TOPICS for n in range(each)]
    return [tool(dialect, "read", "Read a file."), *(tool(dialect, *one) for one in named)]


def offered(fitted):
    """The names of the tools at the front of the prompt."""
    return [one.get("function", one)["name"] for one in fitted.body.get("tools", ()) if not one.get("defer_loading")]


def callable_tools(fitted):
    """Those, and the ones that the history loads."""
    names = offered(fitted)
    for message in history_of(fitted.body):
        names += [one["name"] for one in message.get("tools", ())]
        results = message["content"] if isinstance(message.get("content"), list) else ()
        blocks = [block for result in results if isinstance(result.get("content"), list) for block in result["content"]]
        names += [block["tool_name"] for block in blocks if block["type"] == "tool_reference"]
    return names


def markers(fitted):
    return json.dumps(fitted.body).count('"cache_control"')
