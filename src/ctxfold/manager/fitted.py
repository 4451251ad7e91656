"""The result of a fit."""

from dataclasses import dataclass, field
from typing import Any

from ctxfold.dialects.envelope import raw_http
from ctxfold.folding.decide import Decision
from ctxfold.lazy import cached_property
from ctxfold.manager.call import Call
from ctxfold.report import Report


@dataclass(frozen=True, eq=False)
class Fitted:
    """`request` holds the keyword arguments for the SDK, or a list if a list went in."""

    request: Any = field(repr=False)
    report: Report = field(repr=False)
    tokens: int
    _call: Call = field(repr=False)
    _decision: Decision = field(repr=False)

    @property
    def body(self) -> Any:
        """The request as plain JSON, for raw HTTP."""
        return self._http[0]

    @property
    def headers(self) -> dict[str, str]:
        """The headers to send with `body`."""
        return self._http[1]

    @property
    def tools(self) -> tuple[str, ...]:
        """The names of ctxfold's own tools in this request. Hand the model's calls to these to `call_tool`."""
        return self._call.additions.toolbox.answered

    @cached_property
    def _http(self) -> tuple[Any, dict[str, str]]:
        return raw_http(self.request)
