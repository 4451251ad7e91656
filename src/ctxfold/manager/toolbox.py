"""The tools that a request is sent with: the caller's, less those held back, and ctxfold's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctxfold.dialects.base import Dialect
from ctxfold.dialects.plain import dumps, plain
from ctxfold.folding.actions import actions
from ctxfold.folding.added import Added
from ctxfold.folding.fold import Fold
from ctxfold.folding.job import Job
from ctxfold.history import Json, Step, Tool
from ctxfold.injection.selection import FIND_TOOLS, Catalog, ToolSelection, embedder
from ctxfold.manager.supply import noted

_FOUND_SHARE = 0.25  # of the budget. Past it, a fold puts back the tools that were used least lately.


class Catalogs:
    """Keeps each catalog's search index for as long as requests bring the same tools."""

    def __init__(self, selection: ToolSelection) -> None:
        self.selection, self._embed = selection, embedder(selection)
        self._recent: list[tuple[list[Any], Catalog]] = []

    def of(self, tools: list[Any], *, chosen: bool) -> Catalog | None:
        """`chosen`: they come from a fitted request, so only those that it defers are still held back."""
        catalog = next((catalog for known, catalog in self._recent if known == tools), None)
        if catalog is None:
            copies = plain(tools)
            functions = [(tool, tool.get("function") or tool) for tool in copies if _is_function(tool)]
            held = [(tool, one) for tool, one in functions if one["name"] not in self.selection.always]
            held = [(tool, one) for tool, one in held if tool.get("defer_loading") or not chosen]
            catalog = Catalog({o["name"]: tool for tool, o in held}, {o["name"]: o for _, o in held}, self._embed)
            self._recent = [(copies, catalog), *self._recent[:7]]
        return catalog if chosen or len(catalog.tools) > self.selection.min_tools else None


@dataclass(frozen=True)
class Toolbox:
    dialect: Dialect
    given: list[Any]
    own: tuple[Tool, ...]  # those that the request lacks
    answered: tuple[str, ...] = ()  # the names of all that `call_tool` answers
    catalog: Catalog | None = None
    defers: bool = False
    forced: str = ""  # the tool that `tool_choice` names

    def tools(self, added: Added) -> list[Any] | None:
        """None if they are as they came."""
        if not self.own:
            return None
        own = [self.dialect.tool(tool) for tool in self.own]
        if not self.catalog or FIND_TOOLS not in self.own:
            return [*self.given, *own]
        held = self.catalog.tools
        listed = [name for name in dict.fromkeys([*added.listed, self.forced]) if name in held]
        always = [tool for tool in self.given if _name(tool) not in held]
        waiting = [tool for name, tool in held.items() if name not in listed] if self.defers else []
        return [*always, *own, *(dict(held[name]) for name in listed), *self.dialect.deferred(waiting)]

    def current(self, job: Job, fold: Fold, added: Added) -> Added:
        """With the tools that the newest steps found or used."""
        if not (catalog := self.catalog):
            return added
        if any(name not in catalog.tools for names in added.references.values() for name in names):
            return self.refreshed(job, added)  # a reference to a tool that has gone would be refused
        log, known, references = job.log, dict.fromkeys(added.tools), dict(added.references)
        for call_id, names in self._wanted(log.steps[max(log.step_at(fold.end) - 1, 0) :]):
            known |= dict.fromkeys(names)
            if call_id and self.defers and self.dialect.refers_to_tools and _is_newest(job, call_id):
                references[call_id] = names
        fresh = [name for name in known if name not in added.tools]
        if not fresh and references == added.references:
            return added
        added = replace(added, tools=list(known), references=references)
        fresh = [name for name in fresh if not any(name in names for names in references.values())]
        if self.defers and (note := self.dialect.tools_note([catalog.tools[name] for name in fresh])):
            return noted(added, job, note)
        if self.defers and fold.id:  # the provider knows these already, and the next fold lists them
            return added
        return replace(added, listed=added.listed + fresh)

    def refreshed(self, job: Job, added: Added) -> Added:
        """For a fold: the steps that loaded them may leave, so all found and used tools are listed."""
        if not (catalog := self.catalog):
            return added
        wanted = [*added.tools, *(name for _, names in self._wanted(job.log.steps) for name in names)]
        in_history = {name for step in job.log.steps if step.role == "system" for name in self._loaded(step)}
        room = job.scale.raw_within(job.budget.tokens * _FOUND_SHARE)
        kept: list[str] = []
        for name in dict.fromkeys(name for name in reversed(wanted) if name in catalog.tools):
            room -= self.dialect.meter.text(dumps(catalog.tools[name]))
            kept += [name] if room >= 0 or not kept else []
        listed = [name for name in dict.fromkeys([*added.listed, *kept[::-1]]) if name in kept]
        return replace(
            added, tools=kept[::-1], listed=[name for name in listed if name not in in_history], references={}
        )

    def _wanted(self, steps: Sequence[Step]) -> Iterator[tuple[str, list[str]]]:
        """Tools of the catalog, each lot with the call that found it, if one did."""
        assert self.catalog
        for step in steps:
            for action in actions(step):
                if action.tool in self.catalog.tools:
                    yield "", [action.tool]
                elif (
                    action.tool == FIND_TOOLS.name
                    and action.result
                    and (found := self.catalog.named_in(action.result.text))
                ):
                    yield action.call.call_id, list(found)
            if step.role == "assistant" and (loaded := [n for n in self._loaded(step) if n in self.catalog.tools]):
                yield "", loaded

    def _loaded(self, step: Step) -> list[str]:
        return [name for message in step.messages for name in self.dialect.loaded_tools(message)]


def toolbox(
    dialect: Dialect, fields: Json | None, names: Sequence[str], own: list[Tool], catalogs: Catalogs | None
) -> Toolbox:
    """`names` are those of the request's tools. A bare list can be given none."""
    if fields is None:
        return Toolbox(dialect, [], ())
    given = list(fields.get("tools") or ())
    catalog = catalogs.of(given, chosen=FIND_TOOLS.name in names) if catalogs and given else None
    own = [*own, FIND_TOOLS] if catalog else own
    lacking = tuple(tool for tool in own if not offered(tool, names))
    answered = tuple(offered(tool, names) or tool.name for tool in own)
    defers = bool(catalogs and catalogs.selection.deferred and dialect.defers_tools)
    return Toolbox(dialect, given, lacking, answered, catalog, defers, _name(fields.get("tool_choice")))


def offered(tool: Tool, names: Sequence[str]) -> str | None:
    """Its name in the request, with whatever prefix an MCP client gave it."""
    return next((name for name in names if name.endswith(tool.name)), None)


def _is_newest(job: Job, call_id: str) -> bool:
    """Whether its result has yet to be sent."""
    return any(action.call.call_id == call_id for action in actions(job.log.steps[job.log.last_reply]))


def _is_function(tool: Json) -> bool:
    return tool.get("type", "custom") in ("function", "custom") and bool(_name(tool))


def _name(tool: Any) -> str:
    holder = (tool.get("function") or tool) if isinstance(tool, dict) else {}
    return name if isinstance(holder, dict) and isinstance(name := holder.get("name"), str) else ""
