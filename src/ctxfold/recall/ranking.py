"""Search over removed text: exact matches first, then BM25. There is no index, since scanning is as quick."""

import re
from collections.abc import Sequence
from math import log
from typing import NamedTuple

from ctxfold.history import CHECKPOINT_OPEN, MARK
from ctxfold.recall.originals import Original
from ctxfold.search import terms

_STUB_REF = re.compile(r"ref (r\d{12})\]")
_MOST_TERMS = 24
_AROUND = 160  # characters shown on each side of a match


class Hit(NamedTuple):
    original: Original
    snippet: str
    position: float  # how far through the text the match is


def search(originals: Sequence[Original], query: str) -> list[Hit]:
    texts = [original.readable for original in originals]
    # With its label, so that a file's name finds what was read from it, and not only the call.
    lowered = [f"{text}\n{one.label.partition(' of ')[2]}".lower() for text, one in zip(texts, originals, strict=True)]
    phrase, wanted = query.lower(), list(dict.fromkeys(terms(query)))[:_MOST_TERMS]
    counts = [[text.count(term) for term in wanted] for text in lowered]
    holders = [sum(map(bool, column)) for column in zip(*counts, strict=True)]
    rarity = [log(1 + (len(texts) - held + 0.5) / (held + 0.5)) for held in holders]
    usual = sum(map(len, texts)) / max(len(texts), 1) or 1
    refs, ranked = {original.ref for original in originals}, []
    for at, found in enumerate(counts):
        damping = 1.2 * (0.5 + 0.5 * len(texts[at]) / usual)
        score = sum(weight * count / (count + damping) for weight, count in zip(rarity, found, strict=True))
        exact = 2 if query in texts[at] else int(phrase in lowered[at])
        if exact or score:
            # Of exact matches, the newest is the most current.
            ranked.append((bool(exact), not _is_stand_in(texts[at], refs), exact, 0 if exact else score, at))
    weights = dict(zip(wanted, rarity, strict=False))
    return [
        _hit(originals[at], texts[at], lowered[at], query, exact, weights)
        for _, _, exact, _, at in sorted(ranked, reverse=True)[:50]
    ]


def _is_stand_in(text: str, refs: set[str]) -> bool:
    """A stub or a checkpoint that was fed back and then left in its turn. It must not crowd out its original."""
    return text.startswith(CHECKPOINT_OPEN) or (MARK in text and not refs.isdisjoint(_STUB_REF.findall(text)))


def _hit(original: Original, text: str, lowered: str, query: str, exact: int, weights: dict[str, float]) -> Hit:
    if exact:
        start, length = text.find(query) if exact == 2 else lowered.find(query.lower()), len(query)
    else:
        start, length = _densest(lowered, weights), 0
    start, length = (start, length) if start < len(text) else (0, 0)  # it was the label that matched
    first, last = max(start - _AROUND, 0), start + length + _AROUND
    if first and (end := text.find("\n", first, start)) >= 0:
        first = end + 1
    if last < len(text) and (end := text.rfind("\n", start + length + _AROUND // 4, last)) >= 0:
        last = end
    return Hit(original, f"{'…' * bool(first)}{text[first:last]}{'…' * (last < len(text))}", start / max(len(text), 1))


def _densest(text: str, weights: dict[str, float]) -> int:
    """Where, among the places of the rarest terms, most of the query is near."""
    places = []
    for term in sorted((term for term in weights if term in text), key=weights.__getitem__, reverse=True)[:2]:
        at = -1
        for _ in range(20):
            if (at := text.find(term, at + 1)) < 0:
                break
            places.append(at)

    def nearby(at: int) -> float:
        around = text[max(at - _AROUND, 0) : at + _AROUND]
        return sum(weight for term, weight in weights.items() if term in around)

    return max(places, key=nearby, default=0)
