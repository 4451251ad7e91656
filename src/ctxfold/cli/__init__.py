"""The command line."""

import logging
import os
import sys

import typer

from ctxfold.cli import demo, fit, inspect, mcp, replay, serve, skills, store, summarize
from ctxfold.errors import ContextError

app = typer.Typer(
    help="A context manager for LLM agents: any request in, a valid one that fits out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    fit.fit,
    fit.count,
    summarize.summarize,
    inspect.inspect,
    replay.replay,
    store.store,
    skills.skills,
    serve.serve,
    mcp.mcp,
):
    app.command()(command)


def main() -> None:
    logging.getLogger("ctxfold").addHandler(logging.NullHandler())  # each command prints its own warnings
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except (ContextError, OSError) as error:
        print(f"ctxfold: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(1)
