"""The recall tool, and its answers as the model reads them."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from ctxfold.counting.pages import pages
from ctxfold.history import MARK, Tool
from ctxfold.recall.originals import Original
from ctxfold.recall.ranking import search

TOOL = Tool(
    "recall_context",
    "Read or search earlier parts of this conversation that were removed to save space. Give ref or query.",
    {
        "ref": {"type": "string", "description": "A ref from a ctxfold note: r and 12 digits"},
        "query": {"type": "string", "description": "Words, a name, a path or a line to find"},
        "page": {"type": "integer"},
    },
)
MOST_QUERY = 1_000  # characters
_HITS_A_PAGE = 8
_SAMPLE = 1_000  # characters, from which the number of pages in a text is estimated

Count = Callable[[str], int]


def by_ref(originals: Iterable[Original], ref: str, page: int, limit: int, count: Count) -> str:
    """One page is the text itself, exactly. Where there are more, each ends in a line that says so."""
    if not (digits := re.search(r"\d{12}", ref)):
        return f"{MARK}that is not a ref. A ref is r and 12 digits.]"
    ref = f"r{digits[0]}"
    if (text := next((one.text for one in originals if one.ref == ref), None)) is None:
        return f"{MARK}{ref} has expired, or is not from this conversation.]"
    return paged(text, page, limit, count)


def paged(text: str, page: int, limit: int, count: Count) -> str:
    found = list(pages(text, limit, count))
    if page > len(found):
        return f"{MARK}there is no page {page}: the last is {len(found)}.]"
    return text if len(found) == 1 else f"{found[page - 1]}\n{MARK}page {page} of {len(found)}]"


def by_query(originals: Sequence[Original], query: str, page: int, limit: int, count: Count, *, expired: bool) -> str:
    lost = " Some removed text has expired." if expired else ""
    hits = search(originals, query[:MOST_QUERY])
    if not hits:
        return f"{MARK}nothing that was removed matches.{lost}]"
    found: list[list[str]] = [[]]
    used = 0
    for hit in hits:
        sample = hit.original.text[:_SAMPLE]
        size = 1 + count(sample) * len(hit.original.text) // (len(sample) * limit)
        where = f", near page {1 + int(hit.position * size)}" if size > 1 else ""
        entry = next(pages(f"## {hit.original.ref}{where}: {hit.original.label}\n{hit.snippet}", limit, count))
        if found[-1] and (used + count(entry) > limit or len(found[-1]) == _HITS_A_PAGE):
            found.append([])
            used = 0
        found[-1].append(entry)
        used += count(entry)
    if not (entries := next(islice(found, page - 1, None), None)):
        return f"{MARK}there is no page {page}: the last is {len(found)}.]"
    return "\n\n".join([f"{MARK}matches in removed text, best first; page {page} of {len(found)}.{lost}]", *entries])
