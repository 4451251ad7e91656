import pytest

from ctxfold.dialects.speaker import is_typed


@pytest.mark.parametrize(
    "text",
    [
        "Fix the queue.",
        "<div>Why is this not centred?</div>",
        "<user_query>Fix it.</user_query>",
        "<system-reminder>Be brief.</system-reminder> Fix it. <system-reminder>Be kind.</system-reminder>",
        "<output>never closed",
        "Tool output is far too noisy, so do this: trim it.",
        "Command output looks wrong here: please fix it.",
        "<idea>Cache the index.</idea>",
        "<context>We sell tea.</context><output_format>One line.</output_format>",
    ],
)
def test_text_is_the_users_when_in_doubt(text):
    assert is_typed(text)


@pytest.mark.parametrize(
    "text",
    [
        "<system-reminder>Be brief.</system-reminder>",
        "<returncode>0</returncode>\n<output>a </output> inside</output>",
        "Observation: 3 files",
        "Observation 2: 3 files",
        "EXECUTION RESULT of [execute_bash]:\nok",
        "Tool result (read_file): x = 1",
        "[Request interrupted by user]",
        "[ctxfold: removed an attachment: image]",
    ],
)
def test_notes_and_output_are_not(text):
    assert not is_typed(text)
