import shutil

import pytest
from playwright.sync_api import sync_playwright

from ctxfold.cli.sample import conversation
from tests.analysis.command import ctxfold
from tests.analysis.logs import CORPUS, needs_corpus, pi, saved
from tests.support import Call, Conversation

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</script><!--<img src=x onerror=alert(1)><b id=planted>$script"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium is on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a replay. It may neither complain nor ask for anything but itself."""
    out, noticed, pages = tmp_path / "page.html", [], []

    def show(*arguments, **settings):
        assert ctxfold("replay", *arguments, "--html", out)[0] == 0 and out.stat().st_size < 5_000_000
        pages.append(page := browser.new_page(**settings))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noticed.append(what))
        page.on("request", lambda request: request.url == out.as_uri() or noticed.append(request))
        page.goto(out.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert not noticed


@pytest.fixture
def sample(tmp_path):
    return (
        saved(tmp_path, conversation(), "sample.json"),
        "--window",
        16_000,
        "--policy",
        "last-20",
        "--policy",
        "large",
    )


def test_choosing_a_fold_shows_what_left_and_the_checkpoint(show, sample):
    page = show(*sample)
    assert page.locator("svg .series").count() == 2 and page.get_by_text("budget 12,800").is_visible()
    first = page.text_content("#checkpoint")
    page.get_by_role("button", name="Fold 2").click()
    assert page.text_content("#fold-title").startswith("Fold 2")
    assert all(words in page.text_content("#gone") for words in ("window", "the oldest go first", "pytest"))
    assert page.text_content("#checkpoint").startswith("<ctxfold-checkpoint>\n")
    assert page.text_content("#checkpoint") != first


def test_the_keyboard_reaches_the_chart_the_folds_and_the_policies(show, sample):
    page = show(*sample)
    for keys, place, expected in (
        (["Tab", "Tab", "ArrowRight", "ArrowRight"], "#readout", "Call 2"),
        (["Tab", "ArrowRight"], "#fold-title", "Fold 2"),
        (["Shift+Tab", "Shift+Tab", "ArrowLeft"], "#fold-title", "No folds"),
    ):
        for key in keys:
            page.keyboard.press(key)
        assert page.text_content(place).startswith(expected)


def test_it_follows_the_colour_scheme_and_fits_a_narrow_screen(show, sample):
    page = show(*sample, color_scheme="dark", viewport={"width": 320, "height": 640})
    assert page.locator("html").evaluate("html => html.scrollWidth") == 320
    background = "body => getComputedStyle(body).backgroundColor"
    dark = page.locator("body").evaluate(background)
    page.emulate_media(color_scheme="light")
    assert page.locator("body").evaluate(background) != dark


def test_markup_in_a_log_stays_text(show, tmp_path):
    log = Conversation("chat", model=MARKUP).user(MARKUP).assistant(MARKUP, Call(MARKUP, {"command": MARKUP}, MARKUP))
    page = show(saved(tmp_path, log.user("Go on.").work(30).request(), "<i>.json"), "--window", 6_000, "--reserve", 500)
    assert page.locator("img, #planted, h1 i").count() == 0
    assert all(MARKUP in page.text_content(place) for place in ("#facts", "#gone", "#checkpoint"))


def test_several_logs_share_a_page_even_one_with_no_calls(show, sample, tmp_path):
    page = show(saved(tmp_path, pi()[:2], "short.jsonl"), *sample)
    assert page.text_content("#fold-title") == "No folds"
    page.get_by_label("Log", exact=True).select_option(label="sample.json")
    assert page.text_content("#fold-title").startswith("Fold 1")


@needs_corpus
def test_the_largest_real_log_makes_a_small_page(show):
    page = show(CORPUS / "claude-code-1.jsonl.gz", "--window", 100_000, "--policy", "large")
    assert page.locator(".mark").count() > 1
