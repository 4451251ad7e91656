"""Faults in which the size of a request, or of the window, is wrong."""

import base64
import io

import pypdf
import pytest

from ctxfold import ContextManager
from tests.support import Call, Conversation, png, prose, send


def pdf(dialect, pages):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(600, 800)
    writer.write(file)
    data = base64.b64encode(file.getvalue()).decode()
    url = f"data:application/pdf;base64,{data}"
    return {
        "chat": {"type": "file", "file": {"file_data": url}},
        "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}},
        "responses": {"type": "input_file", "file_data": url},
    }[dialect]


def test_chinese_is_counted_by_a_real_tokenizer(dialect):
    ctx = ContextManager(100_000)
    fitted = ctx.fit(Conversation(dialect, "unknown").user("请把队列改成异步的，因为锁会死锁。" * 300).request())
    usage = send(fitted)["usage"]
    assert fitted.tokens == pytest.approx(usage.get("prompt_tokens") or usage["input_tokens"], rel=0.02)


def test_an_image_is_priced_by_its_size_and_not_its_bytes_even_inside_a_result(dialect):
    def count(image):
        return ContextManager().count(Conversation(dialect).user("Go.").assistant("", Call(images=[image])).request())

    assert count(png(64, 64, 300_000)) < count(png(1200, 900, 300_000)) == count(png(1200, 900)) < 3_000


def test_a_pdf_is_priced_by_its_pages(dialect):
    one, ten = (ContextManager().count(Conversation(dialect).user([pdf(dialect, n)]).request()) for n in (1, 10))
    assert 8 * one < ten <= 10 * one


def test_usage_several_times_the_prompt_is_ignored(dialect):
    talk, ctx = Conversation(dialect).user(prose(3_000)), ContextManager(100_000)
    fitted = ctx.fit(talk.request())
    ctx.observe(fitted, {"usage": dict.fromkeys(("prompt_tokens", "input_tokens"), 6 * fitted.tokens)})
    assert ctx.count(talk.request()) == fitted.tokens


def test_cached_tokens_are_added_up_in_each_dialects_own_way(dialect):
    usage = {
        "chat": {"prompt_tokens": 1_000, "prompt_tokens_details": {"cached_tokens": 700}},
        "anthropic": {"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200},
        "responses": {"input_tokens": 1_000, "input_tokens_details": {"cached_tokens": 700}},
    }[dialect]
    ctx = ContextManager()
    ctx.observe(ctx.fit(Conversation(dialect).user(prose(900)).request()), {"usage": usage})
    assert (ctx.totals.input_tokens, ctx.totals.cached_tokens) == (1_000, 700)


def test_an_unknown_models_window_is_a_small_guess_that_warns_unless_it_is_set(dialect):
    request = Conversation(dialect, "my-local-model").user("Hi.").request()
    guessed, told = ContextManager().fit(request).report, ContextManager(16_000).fit(request).report
    assert guessed.window <= 32_768 and "my-local-model" in guessed.warnings[0]
    assert (told.window, told.warnings) == (16_000, ())
