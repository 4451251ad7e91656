import pytest

from tests.support import text_of
from tests.support_memory import Scribe, long_talk, manager, replay


def outcome(text):
    return manager("chat", lambda prompt: text).compact(long_talk("chat", 12).request()).report


@pytest.mark.parametrize(
    "text",
    [
        "SUMMARY-MARKER",
        "summary of the work so far",
        "# Summary",
        "- read the queue modules\n- found the deadlock in the worker\n- tests still to run",
        "## Completed\n- read every one of the queue's modules\n## Pending\n- do what the user asked for",
        "1. read the modules\n2. left the lock as is",
        "- The agent read all of the queue's modules.\n- It found the deadlock in the worker.\n## Pending\n- None",
        "The agent read the modules. It has changed nothing (so far).",
        "<think>Let me see, and</think>The agent read the modules.",
        "- 阅读了队列模块\n- 尚未修改任何文件",
    ],
)
def test_an_ordinary_summary_is_accepted(text):
    assert outcome(text).summary == "written"


@pytest.mark.parametrize(
    "text",
    [
        "The agent read the modules and then",
        "The user asked for a",
        "The agent read the queue's modules and was about to chan",
        "The agent read the modules. Next it wi",
        "The agent read all of the queue's modules.\nIt then began to lo",
        "- read the modules\n- changed `src/qu",
        "- read the modules\n- changed the lock (which",
        "## Completed\n- read the modules\n## Pending",
        "- read the modules\n-",
        "助手阅读了队列模块。接下来它准备修改",
    ],
)
def test_half_a_sentence_is_refused(text):
    assert outcome(text).summary == "refused: it was cut off"


def test_invented_names_are_flagged_and_real_ones_are_not():
    report = outcome("Read src/m4.py and lib/ghost.py, e.g. item_4_20 and made_up_name.")
    assert "maybe invented: lib/ghost.py, made_up_name\n" in report.checkpoint
    assert any("lib/ghost.py" in warning for warning in report.warnings)


def test_inventions_too_many_to_flag_are_dropped():
    lines = [f"- changed {name}/ghost.py" for name in ("ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "yak")]
    checkpoint = outcome("\n".join(lines)).checkpoint
    assert checkpoint.count("hen/ghost.py") == 2 and "yak/ghost.py" not in checkpoint


@pytest.mark.parametrize("feed_back", [False, True])
def test_an_invention_stays_flagged_when_the_next_summary_repeats_it(feed_back):
    scribe = Scribe(*["Read lib/ghost.py today."] * 9)
    *_, fitted = replay(long_talk("chat"), manager("chat", scribe), feed_back=feed_back)
    assert len(scribe.tasks) > 1 and "maybe invented: lib/ghost.py" in text_of(fitted)
