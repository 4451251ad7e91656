"""The sync and the async way to run the loop, which is a generator that yields whatever it must wait for."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Together(NamedTuple):
    """Pieces of work to do side by side, each of which keeps its own result."""

    works: "Sequence[Work[None]]"
    at_once: int


# A yielded function is called, and its value is sent back or its exception thrown in.
Work = Generator[Callable[[], Any] | Together, Any, T]


class _Cancelled(BaseException):
    """Not an `Exception`, or it would become a sub-agent's result."""


def run(work: Work[T], cancelled: threading.Event | None = None) -> T:
    cancelled = cancelled or threading.Event()
    resume: Callable[[Any], Any] = work.send
    value = None
    with closing(work):
        while not cancelled.is_set():
            try:
                need = resume(value)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                resume, value = work.send, _threads(need, cancelled) if isinstance(need, Together) else _call(need)
            except Exception as error:
                resume, value = work.throw, error
    raise _Cancelled


async def arun(work: Work[T]) -> T:
    resume: Callable[[Any], Any] = work.send
    value = None
    with closing(work):
        while True:
            try:
                need = resume(value)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                resume, value = work.send, await (_tasks(need) if isinstance(need, Together) else _acall(need))
            except Exception as error:
                resume, value = work.throw, error


def _call(function: Callable[[], Any]) -> Any:
    if not inspect.isawaitable(value := function()):
        return value
    with suppress(RuntimeError):
        loop = None
        loop = asyncio.get_running_loop()
    # A notebook's thread already has a loop, and cannot run a second.
    return _in_thread(asyncio.run, _awaited(value)).result() if loop else asyncio.run(_awaited(value))


async def _acall(function: Callable[[], Any]) -> Any:
    value = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
    return await value if inspect.isawaitable(value) else value


async def _awaited(value: Awaitable[T]) -> T:
    return await value


def _threads(need: Together, cancelled: threading.Event) -> Any:
    waiting = list(reversed(need.works))

    def worker(_: object) -> None:
        while True:
            try:
                work = waiting.pop()
            except IndexError:
                return
            run(work, cancelled)

    try:
        for future in [_in_thread(worker, None) for _ in need.works[: need.at_once]]:
            future.result()
    except BaseException:
        cancelled.set()  # a thread cannot be interrupted, so each stops when what it waits for returns
        raise


async def _tasks(need: Together) -> Any:
    places = asyncio.Semaphore(need.at_once)

    async def one(work: Work[None]) -> None:
        async with places:
            await arun(work)

    try:
        async with asyncio.TaskGroup() as group:
            for work in need.works:
                group.create_task(one(work))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None  # as the sync driver does


def _in_thread(function: Callable[[Any], Any], argument: Any) -> Future[Any]:
    """A daemon thread and not a pool's, so that a request in flight cannot keep a cancelled program from ending."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(function(argument))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), name="ctxfold-agent", daemon=True).start()
    return future
