import asyncio
from contextlib import ExitStack

import anthropic
import openai
import pytest

import ctxfold
from ctxfold.agent import Agent
from ctxfold.testing import FakeProvider
from tests.support import MODELS


class Rig:
    """An agent on a fake provider."""

    def __init__(self, provider, dialect, ctx, is_async, settings):
        sdk, url = (anthropic, provider.url) if dialect == "anthropic" else (openai, provider.url + "/v1")
        self.provider, self.ctx, self.is_async = provider, ctx or ctxfold.ContextManager(100_000), is_async
        self.client = (sdk.AsyncClient if is_async else sdk.Client)(base_url=url, api_key="x", max_retries=0)
        wrapped = ctxfold.wrap(self.client, self.ctx, scope="someone")
        self.agent = Agent(wrapped, MODELS[dialect], dialect=dialect, **settings)

    def run(self, *arguments):
        return self.wait(self.agent.arun(*arguments)) if self.is_async else self.agent.run(*arguments)

    def wait(self, work):
        async def and_close():
            async with self.client:
                return await work

        return asyncio.run(and_close())


@pytest.fixture
def rig():
    with ExitStack() as stack:

        def make(replies, dialect="chat", *, ctx=None, window=200_000, is_async=False, **settings):
            made = Rig(stack.enter_context(FakeProvider(window, replies=replies)), dialect, ctx, is_async, settings)
            if not is_async:
                stack.enter_context(made.client)
            return made

        yield make


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param
