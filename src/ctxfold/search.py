"""Search terms for English and Chinese."""

import re

# Kana and Han characters: scripts that put no space between words.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
# Between the words of `readFile`, `utf8Text` and `HTTPServer`, but not inside a plural such as `URLs`.
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-zA-Z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])")


def terms(text: str) -> list[str]:
    """The terms of a text, in order and with repeats. Each is a substring of `text.lower()`.

    A camelCase name gives itself and then its words, so that `github` finds `GitHub` and `file` finds `readFile`.
    Chinese gives each pair of neighbouring characters, or a lone character as itself.
    """
    lowered = text.lower()
    # Lower-casing lengthens a few letters, such as İ. Positions then no longer agree, and humps are given up.
    cased = text if len(text) == len(lowered) else lowered
    found: list[str] = []
    for run in _RUN.finditer(cased):
        start, end = run.span()
        word = lowered[start:end]
        if run[1]:
            found += [word[at : at + 2] for at in range(max(1, len(word) - 1))]
            continue
        found.append(word)
        if word != run[0] and (humps := [hump.start() for hump in _HUMP.finditer(run[0])]):
            found += [word[left:right] for left, right in zip([0, *humps], [*humps, len(word)], strict=True)]
    return found
