"""What each tool call did, told from the shape of its arguments, so that it works for any agent's tools."""

import json
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from ctxfold.folding import shell
from ctxfold.folding.outcome import failure
from ctxfold.history import Json, Kind, Part, Step, per_step

_KEYS = {
    "path": r"(abs(olute)?|rel(ative)?|target|notebook)?(file|path|filepath|filename)s?",
    "command": r"commands?|cmd|commandline|script",
    "old": r"old(string|str|text|content)?|search|find",
    "new": r"new(string|str|text|content|source)?|replace(ment)?|contents?|(file|insert)?text|codeedit|data",
    "patch": r"patch|diff|input",
    "edits": r"edits|changes|replacements",
    "query": r"pattern|query|regex|glob",
}
_CHANGING_TOOL = re.compile(r"write|edit|creat|delet|remov|mov(e|ing)|renam|replac|append|insert|patch|save", re.I)
_PATCHED = re.compile(r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?)([^\t\n]+)", re.M)
_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.M | re.S)


@dataclass
class Action:
    call: Part
    result: Part | None
    tool: str
    arguments: Json = field(default_factory=dict)
    command: str = ""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    written: list[tuple[str, str]] = field(default_factory=list)  # a file, and text that is now in it
    erased: list[tuple[str, str]] = field(default_factory=list)  # a file, and text that was replaced

    @cached_property
    def failure(self) -> str | None:
        """The line that says what went wrong, if something did."""
        return failure(self.result, ran=bool(self.command) and not self.reads) if self.result else None


@per_step
def actions(step: Step) -> list[Action]:
    if step.role != "assistant":
        return []
    results: dict[str, deque[Part]] = defaultdict(deque)
    for part in step.parts(Kind.RESULT):
        results[part.call_id].append(part)
    found = []
    for call in step.parts(Kind.CALL):
        answers = results[call.call_id]
        found.append(_called(Action(call, answers.popleft() if answers else None, call.name, _arguments(call))))
    return found or _written_as_text(step)


def _written_as_text(step: Step) -> list[Action]:
    """Some agents write a command in the reply, and get its output in the user's role."""
    output, replies = next(step.parts(Kind.NOTE), None), list(step.parts(Kind.TEXT))
    if not (output and replies and (blocks := _FENCED.findall(replies[-1].text[:100_000]))):
        return []
    return [_ran(Action(replies[-1], output, "shell"), blocks[-1].strip())]


def _arguments(call: Part) -> Json:
    value = call.arguments
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {"input": value}
    return value if isinstance(value, dict) else {"input": value}


def _called(action: Action) -> Action:
    shape = _shape(action.arguments)
    paths = [path for path in _strings(shape.get("path")) if 0 < len(path) < 500 and "\n" not in path]
    if "command" in shape and not paths:
        words = _strings(shape["command"])
        wrapped = len(words) == 3 and words[1] in ("-c", "-lc")
        return _ran(action, words[2] if wrapped else ("\n" if "commands" in action.arguments else " ").join(words))
    for patch in _strings(shape.get("patch")):
        _patched(action, patch, paths[0] if paths else "")
    edits = shape.get("edits")
    changes = [shape, *(_shape(edit) for edit in (edits if isinstance(edits, list) else ()) if isinstance(edit, dict))]
    for path in paths[:1]:
        action.written += [(path, text) for change in changes for text in _strings(change.get("new"))]
        action.erased += [(path, text) for change in changes if "new" in change for text in _strings(change.get("old"))]
    if action.written or _CHANGING_TOOL.search(str(shape.get("command", action.tool))):
        action.writes += [path for path in paths if path not in action.writes]
    elif "query" not in shape:
        action.reads += paths
    return action


def _ran(action: Action, command: str) -> Action:
    action.command = command
    action.reads, action.writes = shell.files(command)
    if "*** Begin Patch" in command or "\n+++ " in command:
        _patched(action, command, "")
    elif len(action.writes) == 1 and "<<" in command:
        action.written.append((action.writes[0], command.partition("<<")[2].partition("\n")[2].rpartition("\n")[0]))
    return action


def _patched(action: Action, patch: str, path: str) -> None:
    pieces = _PATCHED.split(patch)
    for name, body in zip([path, *pieces[1::2]], pieces[::2], strict=True):
        if not name or name == "/dev/null" or (name is path and not re.search(r"^[+-]", body, re.M)):
            continue
        lines = [line for line in body.split("\n") if not line.startswith(("***", "--- ", "diff ", "index "))]
        action.writes += [name] if name not in action.writes else []
        action.written.append((name, "\n".join("" if one[:2] == "@@" else one[1:] for one in lines if one[:1] != "-")))
        action.erased.append((name, "\n".join(line[1:] for line in lines if line[:1] == "-")))


def _shape(arguments: Json) -> Json:
    return {role: value for key, value in arguments.items() if (role := _role(str(key)[:40])) and value is not None}


@lru_cache(maxsize=1024)
def _role(key: str) -> str | None:
    bare = key.lower().replace("_", "").replace("-", "")
    return next((role for role, pattern in _KEYS.items() if re.fullmatch(pattern, bare)), None)


def _strings(value: Any) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
