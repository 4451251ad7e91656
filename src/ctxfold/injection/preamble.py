"""The text that a manager adds to the system prompt, and to the history as the work goes on."""

from collections.abc import Iterable

from ctxfold.history import MARK, Tool
from ctxfold.injection.reading import File

LOAD_SKILL = Tool(
    "load_skill",
    "Load a listed skill's instructions, or a file bundled with it.",
    {
        "name": {"type": "string"},
        "file": {"type": "string", "description": "A bundled file's path. Leave out for the skill itself."},
        "page": {"type": "integer"},
    },
    ("name",),
)
_OPEN, _CLOSE = "<ctxfold-context>\n", "\n</ctxfold-context>"
_SKILLS = "# Skills\nWhen one of these fits the task, call load_skill with its name first, and follow what it says.\n"


def instructions(files: Iterable[File]) -> str:
    return "\n\n".join(f"# Project instructions from {file.name}\n{file.text}" for file in files)


def skills(listing: str) -> str:
    return _SKILLS + listing if listing else ""


def skill(name: str, text: str) -> str:
    return f"{MARK}skill {name}]\n{text}"


def note(text: str) -> str:
    """For the history, where it stands in the user's role."""
    return f"{MARK}added by the application, not typed by the user]\n{text}"


def joined(system: str, sections: Iterable[str]) -> str:
    block = "\n\n".join(filter(None, sections)).replace(_OPEN, _OPEN.replace("<", "&lt;"))
    return "\n\n".join(filter(None, (system, block and f"{_OPEN}{block}{_CLOSE}")))


def stripped(system: str, prompt: str) -> str:
    """`prompt` without what `joined` put at its end."""
    if prompt.endswith(_CLOSE) and (start := prompt.rfind(_OPEN)) >= 0:
        prompt = (
            prompt[:start].removesuffix("\n\n")
            if system and prompt[:start].endswith(f"{system}\n\n")
            else prompt[:start]
        )
    return prompt.removesuffix(system) if system and (prompt == system or prompt.endswith(f"\n\n{system}")) else prompt
