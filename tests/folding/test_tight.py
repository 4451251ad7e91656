"""Requests at the edges: little room, or a great many parts."""

import time

import pytest

from ctxfold import ContextManager
from tests.support import Call, Conversation, prose, send, text_of


@pytest.mark.parametrize(("tool", "system"), [("read", 1_450), ("skill", 1_350)])
def test_the_task_outlasts_tool_output_in_a_nearly_full_window(dialect, tool, system):
    task = f"Never touch migrations/. {prose(50)}"
    talk = Conversation(dialect, "local", prose(system)).user(task).work(3).user("Go on.")
    for seed in range(4):
        talk.assistant("", Call(tool, {"name": f"part{seed}"}, prose(150, seed)))
    fitted = ContextManager(2_000, 100, dialect=dialect).fit(talk.request())
    assert task in text_of(fitted.request)


@pytest.mark.parametrize(("tokens", "whole"), [(4_000, True), (40_000, False)])
def test_an_attached_document_is_cut_only_if_it_cannot_fit(tokens, whole):
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": prose(tokens)}}
    messages = [{"role": "user", "content": [document, {"type": "text", "text": "Sum it up."}]}]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": messages}
    fitted = ContextManager(10_000, cache_markers=False).fit(request)
    send(fitted)
    assert (fitted.request == request) is whole


def test_the_time_for_one_step_grows_only_as_its_calls_do():
    def seconds(calls):
        batch = [Call("read", {"path": f"f{n // 2}.py"}, f"line {n} of the file\n" * 15) for n in range(calls)]
        request = Conversation("anthropic").user("Read.").assistant("", *batch).user("More.").work(1).request()
        start = time.process_time()
        ContextManager(8_000).fit(request)
        return time.process_time() - start

    seconds(2)  # loads the tokenizer
    assert seconds(8_000) < 10 * seconds(2_000)
