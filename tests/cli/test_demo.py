import re

import pytest
from typer.testing import CliRunner

from ctxfold.cli import app


def sizes(output):
    return {name: int(size.replace(",", "")) for name, size in re.findall(r"^(\w+) .* ([\d,]+) tokens$", output, re.M)}


@pytest.mark.parametrize("options", [[], ["--window", "6000", "--reserve", "500", "--model", "claude-opus-5-5"]])
def test_the_demo_shows_before_after_and_the_checkpoint(options):
    done = CliRunner().invoke(app, ["demo", *options])
    shown = sizes(done.output)
    assert done.exit_code == 0 and "<ctxfold-checkpoint>" in done.output
    assert shown["after"] < shown["budget"] < shown["before"]


def test_the_demo_runs_when_there_is_nothing_to_fold():
    done = CliRunner().invoke(app, ["demo", "--window", "1000000"])
    assert done.exit_code == 0 and sizes(done.output)["after"] == sizes(done.output)["before"]
