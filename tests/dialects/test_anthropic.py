import pytest

from ctxfold import ContextManager
from ctxfold.testing import FakeProvider
from tests.support import BINDING_MODEL, Call, Conversation, history_of, png, prose, send, strings, text_of

BETA = "thinking-binding-controls-2026-08-01"
SEARCH = [{"type": "web_search_20250305", "name": "web_search"}]


def search(number):
    found = [{"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": f"{number}" + "x" * 1_500}]
    return (
        {"type": "server_tool_use", "id": f"srv_{number}", "name": "web_search", "input": {"query": "queues"}},
        {"type": "web_search_tool_result", "tool_use_id": f"srv_{number}", "content": found},
    )


def replay(talk, window=8_000, **fields):
    ctx, provider = ContextManager(window), FakeProvider(window)
    for request in talk.requests(**fields):
        send(fitted := ctx.fit(request), provider)
    return fitted


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", BINDING_MODEL])
@pytest.mark.parametrize("apart", [False, True])
def test_a_server_call_and_its_result_stay_whole_and_together(model, apart):
    talk = Conversation("anthropic", model).user("Search.")
    for number in range(12):
        call, result = search(number)
        talk.work(1, thinking="Hm.").messages[-2]["content"].append(call)
        if apart:
            talk.work(1).messages[-2]["content"].insert(0, result)
        else:
            talk.messages[-2]["content"].append(result)
    fitted = replay(talk, tools=SEARCH)
    assert fitted.report.checkpoint and set(strings(result)) <= set(strings(fitted.request))


def test_a_paused_turn_is_resent_as_it_is():
    talk = Conversation("anthropic", "claude-opus-4-8").user("Search.").work(30)
    talk.messages.append({"role": "assistant", "content": [search(0)[0]]})
    fitted = ContextManager(8_000).fit(talk.request(tools=SEARCH))
    send(fitted)
    assert history_of(fitted)[-1] == talk.messages[-1]


def test_what_precedes_a_compaction_is_not_counted_and_the_block_outlives_folds():
    block = {"type": "compaction", "content": "All so far."}
    talk = Conversation("anthropic", BINDING_MODEL).user("Go.").work(10).work(1)
    talk.messages[-2]["content"].insert(0, block)
    assert ContextManager().count(talk.request()) < 1_000
    fitted = replay(talk.work(30, thinking="Hm."))
    assert fitted.report.checkpoint and "All so far." in strings(fitted.request)


def test_a_signed_compaction_stays_first():
    talk = Conversation("anthropic", BINDING_MODEL)
    talk.messages.append(
        {"role": "assistant", "content": [{"type": "compaction", "content": "All.", "signature": "s"}]}
    )
    fitted = replay(talk.user("Go on.").work(30, thinking="Hm."))
    assert history_of(fitted)[0] == talk.messages[0] and fitted.report.checkpoint and not fitted.report.mends


def test_a_failed_compaction_has_no_effect():
    talk = Conversation("anthropic").user("Go.").work(10)
    talk.messages[-2]["content"].insert(0, {"type": "compaction", "content": None})
    assert ContextManager().count(talk.request()) > 3_000


@pytest.mark.parametrize("own", [{"betas": ["own"]}, {"extra_headers": {"Anthropic-Beta": "own"}}])
def test_the_binding_beta_joins_the_requests_own(own):
    talk = Conversation("anthropic", BINDING_MODEL).user("Go.").work(30, thinking="Hm.")
    fitted = ContextManager(8_000).fit(talk.request(**own))
    assert list(fitted.headers.values()) == [f"own,{BETA}"]
    assert fitted.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert not {"betas", "extra_headers"} & set(fitted.body)


def test_a_caller_who_wants_stale_thinking_refused_is_sent_none():
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    talk = Conversation("anthropic", BINDING_MODEL).user("Go.").work(30, thinking="Hm.")
    assert replay(talk, thinking=thinking, betas=[BETA]).request["thinking"] == thinking


def test_a_bare_list_for_a_binding_model_needs_no_beta():
    talk = Conversation("anthropic", BINDING_MODEL).user("Go.").work(30, thinking="Hm.")
    ctx, provider = ContextManager(8_000, model=BINDING_MODEL), FakeProvider(8_000)
    for request in talk.requests():
        provider.send(talk.request(ctx.fit(request["messages"]).request), dialect="anthropic")
    assert len(provider.requests[-1]["messages"]) < len(talk.messages)


def test_a_system_message_keeps_a_legal_place_when_the_newest_step_must_leave():
    talk = Conversation("anthropic", "claude-opus-4-8").user("Go.").system("Never push.")
    talk.assistant("", Call("write", {"path": "a.py", "content": prose(10_000)})).work(1)
    assert "Never push." in strings(replay(talk).request)


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Hi."}],
        [{"role": "user", "content": [{"type": "text", "text": " "}, {"type": "text", "text": "Hi."}]}],
        [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": []}, {"role": "user", "content": "So?"}],
        Conversation("anthropic").user("Hi.").assistant("Hello.").user("").messages,
        Conversation("anthropic").user("Hi.").assistant("", Call(result="", failed=True)).messages,
        [Conversation("anthropic").work(1).messages[-1], {"role": "user", "content": "Hi."}],
    ],
)
def test_what_the_provider_would_refuse_is_mended_and_reported(messages):
    fitted = ContextManager().fit(Conversation("anthropic", BINDING_MODEL).request(messages))
    send(fitted)
    assert fitted.report.mends and "Hi." in strings(fitted.request)


@pytest.mark.parametrize(("count", "side"), [(1, 9_000), (25, 2_400), (110, 64)])
def test_images_stay_within_the_providers_limits(count, side):
    talk = Conversation("anthropic").user("Look.")
    for seed in range(count):
        talk.assistant("", Call(images=[png(side, 64, seed=seed)]))
    fitted = ContextManager().fit(talk.request())
    send(fitted)
    assert f"image {side}x64" in text_of(fitted)


def test_a_cache_marker_on_a_capped_result_is_kept():
    talk = Conversation("anthropic").user("Go.").work(1, 9_000)
    talk.messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert history_of(ContextManager(8_000).fit(talk.request()))[-1]["content"][0]["cache_control"]
