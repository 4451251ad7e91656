"""Runs the command line in this process."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from ctxfold.cli import main


def ctxfold(*arguments, encoding="utf-8"):
    """The exit code, standard output and standard error."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True), io.StringIO()
    argv = patch.object(sys, "argv", ["ctxfold", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exited:
        main()
    return exited.value.code or 0, out.buffer.getvalue().decode(encoding), err.getvalue()
