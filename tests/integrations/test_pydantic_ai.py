import asyncio

import pytest

from tests.integrations import frameworks as task

pytest.importorskip("pydantic_ai", reason="needs the pydantic-ai extra")

from pydantic_ai import Agent, ModelHTTPError
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from ctxfold.integrations.pydantic_ai import ContextCapability
from ctxfold.testing import FakeProvider, Refusal

# It comes with the calendar, and says nothing of the adapter.
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")


@pytest.fixture(autouse=True)
def offline():
    with task.offline():
        yield


def model(provider, dialect="chat"):
    if dialect == "anthropic":
        return AnthropicModel(task.MODELS[dialect], provider=AnthropicProvider(base_url=provider.url, api_key="x"))
    kind = OpenAIChatModel if dialect == "chat" else OpenAIResponsesModel
    return kind(task.MODELS[dialect], provider=OpenAIProvider(base_url=provider.url + "/v1", api_key="x"))


def agent(model, ctx, tools=(task.read,), **options):
    capabilities = [ContextCapability(ctx, **options)] if ctx else []
    settings = {"max_tokens": 300}
    return Agent(model, instructions=task.SYSTEM, tools=tools, capabilities=capabilities, model_settings=settings)


def run(agent, streamed=False, **options):
    """The run's messages."""

    async def work():
        async with agent:
            if not streamed:
                return (await agent.run("Read the files.", **options)).all_messages()
            async with agent.run_stream("Read the files.") as result:
                assert "".join([text async for text in result.stream_text(delta=True)]) == task.DONE
            return result.all_messages()

    return asyncio.run(work())


def test_the_task_overflows_without_the_capability():
    with task.long_task() as provider, pytest.raises(ModelHTTPError, match="tokens"):
        run(agent(model(provider), None))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_long_task_finishes_and_the_run_keeps_all_of_it(dialect, streamed):
    with task.long_task() as provider:
        messages = run(agent(model(provider, dialect), ctx := task.manager()), streamed)
    task.assert_fitted(provider, ctx, dialect, str([message.parts for message in messages]))


def test_an_overflow_in_a_stream_is_recovered():
    with task.long_task() as provider:
        run(agent(model(provider, "responses"), task.manager(window=50_000)), streamed=True)
    assert len(provider.refusals) == 1


@pytest.mark.parametrize(("dialect", "streamed"), [("anthropic", False), ("responses", True)])
def test_the_model_can_use_ctxfolds_tools(tmp_path, dialect, streamed):
    provider, ctx = task.tool_task(tmp_path)
    with provider:
        run(agent(model(provider, dialect), ctx, [task.read, task.weather]), streamed)
    task.assert_tools_worked(provider)


def test_runs_at_once_are_kept_apart():
    def asker(provider, ctx):
        shared = agent(model(provider), ctx)

        async def ask(text):
            async with shared:
                await shared.run(text)

        return ask

    task.assert_users_kept_apart(asker)


def test_an_agent_runs_again_on_a_new_loop_and_asks_each_run_for_its_scope():
    asked = []
    with FakeProvider() as provider:
        shared = agent(model(provider), ctx := task.manager(), scope=lambda run: asked.append(run.deps))
        for user in ("ann", "bob"):
            run(shared, deps=user)
    assert asked == ["ann", "bob"] and ctx.totals.calls == 2


def test_the_model_that_a_run_falls_back_on_is_fitted():
    with FakeProvider(replies=[Refusal("No.", status=403)]) as first, FakeProvider() as second:
        run(agent(FallbackModel(model(first), model(second, "anthropic")), ctx := task.manager()))
    assert ctx.totals.calls == 1


def test_a_model_of_another_sdk_is_refused():
    with pytest.raises(TypeError, match=r"TestModel.*openai or anthropic"):
        run(agent("test", task.manager()))


def test_the_missing_extra_is_named():
    assert "pip install '.[pydantic-ai]'" in task.error_without("pydantic_ai", "pydantic_ai")
