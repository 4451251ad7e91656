"""What the official OpenAI and Anthropic clients have in common, without importing either."""

import inspect
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

BETA = "anthropic-beta"
WRAPPING = "_ctxfold"  # the attribute in which a wrapped client holds its settings


def sdk_of(client: object) -> str | None:
    """The name of the package that a client, or its base class, is from."""
    makers = (kind.__module__.partition(".")[0] for kind in type(client).__mro__ if kind.__name__ == "BaseClient")
    return next((maker for maker in makers if maker in ("openai", "anthropic")), None)


def is_async(client: object) -> bool:
    return any(kind.__name__ == "AsyncAPIClient" for kind in type(client).__mro__)


def unwrapped(client: T) -> T:
    """A copy on the same connections. `wrap` only sets attributes on an instance, and the class's `copy` drops them."""
    return type(client).copy(client)  # type: ignore[attr-defined, no-any-return]


def betas(*layers: Mapping[str, Any]) -> str:
    """The value of one beta header that names all that these sets of headers do."""
    values = (value for layer in layers for name, value in layer.items() if name.lower() == BETA)
    names = (name.strip() for value in values if isinstance(value, str) for name in value.split(","))
    return ",".join(dict.fromkeys(filter(None, names)))


async def settled(value: Any) -> Any:
    """The result of a call to a sync or an async client."""
    return await value if inspect.isawaitable(value) else value


def at_once(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that only calls a sync client, and so never waits. One body then serves both kinds of client."""
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    work.close()
    raise RuntimeError("a sync client returned something that has to be awaited")
