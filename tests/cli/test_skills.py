from typer.testing import CliRunner

from ctxfold.cli import app
from ctxfold.errors import ContextError


def run(*folders):
    return CliRunner().invoke(app, ["skills", *map(str, folders)])


def test_skills_are_listed_with_their_sizes_and_faults(tmp_path):
    (tmp_path / "greet.md").write_text("---\ndescription: Say hello\n---\none two three")
    (tmp_path / "broken.md").write_text("---\nname: broken\n")
    result = run(tmp_path)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split() == ["greet", "2", "3", str(tmp_path / "greet.md")]
    assert "1 skill: " in result.stdout
    assert result.stderr == f"warning: {tmp_path / 'broken.md'}: left out: its front matter has no closing ---\n"


def test_text_from_files_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "a\x1b[2J.md").write_text("---\nname: a[red]\n---\nBody")
    (tmp_path / "b\x1b[2J.md").write_text("")
    output = run(tmp_path).output
    assert "a[red]" in output
    assert "\x1b" not in output


def test_an_empty_folder_says_what_a_skill_is(tmp_path):
    assert "No skills found" in run(tmp_path).stdout


def test_a_missing_folder_is_an_error(tmp_path):
    assert isinstance(run(tmp_path / "absent").exception, ContextError)
