"""The errors that ctxfold raises."""

from collections.abc import Mapping


class ContextError(Exception):
    """The base of every ctxfold error."""


class InvalidRequest(ContextError):
    """The request is malformed. The message begins with the place, such as `messages[12].content`."""


class ContextOverflow(ContextError):
    """The request cannot be made to fit. `sizes` holds the tokens of each thing that cannot shrink."""

    def __init__(self, message: str, tokens: int = 0, budget: int = 0, sizes: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.tokens = tokens
        self.budget = budget
        self.sizes = dict(sizes or {})
