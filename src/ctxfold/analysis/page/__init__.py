"""Replays as one page that needs no network."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath
from string import Template

from ctxfold.analysis.inspection import Inspection
from ctxfold.analysis.replay import Replay
from ctxfold.folding.causes import CAUSES
from ctxfold.history import Json

_SCRIPTS = ("dom.js", "chart.js", "fold.js", "page.js")


def page(logs: Sequence[tuple[Inspection, Replay]]) -> str:
    """The log's text is in it only as JSON, which the script puts into text nodes. The policy allows nothing else."""
    style, script = _source("page.css"), "\n".join(['"use strict";', *map(_source, _SCRIPTS)])
    strings: dict[str, int] = {}
    data = {"logs": [_log(*log, strings) for log in logs], "causes": CAUSES, "strings": list(strings)}
    return Template(_source("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _log(inspection: Inspection, replay: Replay, strings: dict[str, int]) -> Json:
    """Checkpoints repeat most of their lines, and policies cut the same things, so each such text is held once."""

    def held(text: str) -> int:
        return strings.setdefault(text, len(strings))

    log = asdict(replay)
    for change in (change for run in log["runs"] for change in run["changes"]):
        change["gone"] = [[*gone[:3], held(gone.label), held(gone.excerpt)] for gone in change["gone"]]
        change["checkpoint"] = change["checkpoint"] and [held(line) for line in change["checkpoint"].split("\n")]
    shown = ("kinds", "results_by_tool", "billed", "compactions")
    log |= {key: value for key, value in asdict(inspection).items() if key in shown}
    return log | {"name": PurePath(replay.name).name}


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return base64.b64encode(sha256(source.encode()).digest()).decode()
