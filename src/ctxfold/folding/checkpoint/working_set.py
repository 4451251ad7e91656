"""The working set: passages of the files being worked on that are no longer in view, each once."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ctxfold.folding.actions import actions
from ctxfold.folding.checkpoint.focus import Focus, file_key, freshness
from ctxfold.folding.checkpoint.names import names
from ctxfold.folding.checkpoint.scene import Scene
from ctxfold.history import Part, Step, per_step

GAP = "…"
_NUMBERED = re.compile(r"^ *\d+(?:→|\t|: ?| *\| ?)", re.M)
_FRAMING = re.compile(r"\A(?:[^\n]{0,80}\n){0,5}?(?:Output:|<output>)\n|\n?</output>\s*\Z")
_MOST_LINES, _LEAST_CHARS, _LONGEST_LINE = 8, 120, 400
_TELLING = 16  # characters. Shorter lines recur too often to say whether a passage has been seen.
_CONSIDERED = 6  # times the room: how much of the best sources is weighed passage by passage


class _Passage(NamedTuple):
    text: str
    lines: frozenset[str]
    names: list[str]


@dataclass
class _Source:
    """A file's text as one call showed it or wrote it."""

    path: str
    text: str
    part: Part | None
    wrote: bool
    _passages: list[_Passage] | None = None

    def passages(self) -> list[_Passage]:
        if self._passages is None:
            text = self.text if self.wrote else _without_numbers(_FRAMING.sub("", self.text[:400_000]))
            self._passages = [_Passage(one, telling_lines(one), names(one)) for one in _split(text)]
        return self._passages


def working_set(scene: Scene, focus: Focus, visible: str, room: int) -> list[tuple[str, str]]:
    seen = set(telling_lines(_NUMBERED.sub("", visible)))
    sources = list(_sources(scene, focus))
    candidates, left = [], room * _CONSIDERED * 4
    for at in sorted(range(len(sources)), key=lambda at: -sources[at][1]):
        source, worth, erased = sources[at]
        if left < 0:
            break
        for number, passage in enumerate(source.passages()):
            if passage.lines - seen and not any(erased.get(line, at) < at for line in passage.lines):
                bearing = sum([focus.used.get(name, 0.0) ** 0.5 for name in passage.names])
                candidates.append((worth * (1 + 100 * bearing / (len(passage.text) + 100)), at, number))
                left -= len(passage.text)
    chosen: dict[str, list[tuple[int, int]]] = {}
    for _, at, number in sorted(candidates, reverse=True):
        source = sources[at][0]
        passage, key = source.passages()[number], file_key(source.path)
        if room < 20:
            break
        if len(passage.lines - seen) * 2 <= len(passage.lines) - 1:
            continue
        cost = scene.tokens(passage.text) + 2 + (0 if key in chosen else scene.tokens(source.path) + 16)
        if cost <= room:
            chosen.setdefault(key, []).append((at, number))
            seen |= passage.lines
            room -= cost
    return [_excerpt(scene, [source for source, _, _ in sources], places) for places in reversed(chosen.values())]


def telling_lines(text: str) -> frozenset[str]:
    return frozenset([line for line in map(str.strip, text.split("\n")) if len(line) >= _TELLING])


def _sources(scene: Scene, focus: Focus) -> Iterator[tuple[_Source, float, dict[str, int]]]:
    """Newest first, each with its worth and its file's erased lines: for each, how many sources came after that."""
    erased: dict[str, dict[str, int]] = defaultdict(dict)
    count = 0
    for age, step in enumerate(scene.lately):
        for source in reversed(_shown_by(step)):
            if source.part and scene.hidden(step, source.part):
                key = file_key(source.path)
                worth = focus.files[key] ** 0.5 * freshness(age) ** 0.5 * (1.5 if source.wrote else 1)
                yield source, worth, erased[key]
                count += 1
        for path, lines in _erased_by(step):
            erased[file_key(path)] |= dict.fromkeys(lines - erased[file_key(path)].keys(), count - 1)
    for title, text in reversed(scene.earlier.excerpts):
        key = file_key(path := re.sub(r" \(r\d+\)$", "", title))
        yield (
            _Source(path, text, None, True),
            (focus.files[key] + 0.5) ** 0.5 * freshness(len(scene.lately)) ** 0.5,
            erased[key],
        )


@per_step
def _shown_by(step: Step) -> list[_Source]:
    found = []
    for action in actions(step):
        if action.written and not action.failure:
            found += [_Source(path, text, action.call, True) for path, text in action.written]
        elif action.reads and action.result and not action.failure:
            found.append(
                _Source(", ".join(dict.fromkeys(action.reads))[:300], action.result.text, action.result, False)
            )
    return found


@per_step
def _erased_by(step: Step) -> list[tuple[str, frozenset[str]]]:
    done = [action for action in actions(step) if action.erased and not action.failure]
    return [
        (path, telling_lines(old) - telling_lines("\n".join(new for _, new in action.written)))
        for action in done
        for path, old in action.erased
    ]


def _excerpt(scene: Scene, sources: list[_Source], places: list[tuple[int, int]]) -> tuple[str, str]:
    pieces: list[str] = []
    last = None
    for at, number in sorted(places, key=lambda place: (-place[0], place[1])):
        pieces += [GAP] if last and last != (at, number - 1) else []
        pieces.append(sources[at].passages()[number].text)
        last = (at, number)
    main = sources[max(places, key=lambda place: len(sources[place[0]].text))[0]]
    return main.path + (scene.job.marks.ref(main.part) if main.part else ""), "\n".join(pieces).strip("\n")


def _without_numbers(text: str) -> str:
    bare, count = _NUMBERED.subn("", text)
    return bare if count * 2 > text.count("\n") else text


def _split(text: str) -> Iterator[str]:
    """Passages of a few lines, ending at a blank line where there is one."""
    lines: list[str] = []
    size = 0
    for line in text.split("\n"):
        lines.append(line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + GAP)
        size += len(line)
        if len(lines) >= _MOST_LINES or (size >= _LEAST_CHARS and not line.strip()):
            yield "\n".join(lines)
            lines, size = [], 0
    if lines:
        yield "\n".join(lines)
