"""The sync and the async way to run the engine's work, which differ only in how they wait for the summarizer."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ctxfold.errors import ContextError
from ctxfold.summaries.protocol import AnySummarizer, Background, SummaryReply, SummaryTask, T, Work

_NEEDS_ASYNC = "the summarizer is async, so use afit, acompact, asummarize and arecover"


class Driver:
    def __init__(self, summarizer: AnySummarizer | None, timeout: float, bill: Callable[[SummaryReply], None]) -> None:
        method = getattr(summarizer, "summarize", None)
        if summarizer is not None and not callable(method or summarizer):
            raise ValueError(f"summarizer must be a function or have a summarize method, not {summarizer!r}")
        self._function: Any = method or summarizer
        self._takes_task = method is not None
        self._is_async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        self._timeout, self._bill = timeout, bill
        self._tasks: set[Any] = set()  # the event loop keeps only weak references

    def run(self, work: Work[T]) -> T:
        if self._is_async:
            raise ContextError(_NEEDS_ASYNC)
        reply: SummaryReply | Exception | None = None
        while True:
            done, need = _advance(work, reply)
            if done:
                return need  # type: ignore[no-any-return]
            if isinstance(need, Background):
                _in_thread(self.run, need.work)
                reply = None
                continue
            try:
                answer = _in_thread(self._call, need).result(self._timeout)
            except Exception as error:
                answer = error
            if inspect.isawaitable(answer):
                getattr(answer, "close", lambda: None)()
                raise ContextError(_NEEDS_ASYNC)
            reply = self._reply(answer)

    async def arun(self, work: Work[T]) -> T:
        import asyncio  # it would double the time that `import ctxfold` takes

        reply: SummaryReply | Exception | None = None
        while True:
            done, need = await asyncio.to_thread(_advance, work, reply)
            if done:
                return need  # type: ignore[no-any-return]
            if isinstance(need, Background):
                self._tasks.add(task := asyncio.create_task(self.arun(need.work)))
                task.add_done_callback(self._tasks.discard)
                reply = None
                continue
            try:
                async with asyncio.timeout(self._timeout):
                    answer = self._call(need) if self._is_async else asyncio.wrap_future(_in_thread(self._call, need))
                    while inspect.isawaitable(answer):
                        answer = await answer
            except Exception as error:
                answer = error
            reply = self._reply(answer)

    def _call(self, task: SummaryTask) -> Any:
        return self._function(task if self._takes_task else task.prompt)

    def _reply(self, answer: object) -> SummaryReply | Exception:
        if isinstance(answer, SummaryReply):
            self._bill(answer)
        if isinstance(answer, SummaryReply | Exception):
            return answer
        return SummaryReply(answer or "") if isinstance(answer, str | None) else TypeError("a summary must be text")


def _advance(work: Work[T], reply: SummaryReply | Exception | None) -> tuple[bool, Any]:
    try:
        return False, work.send(reply)
    except StopIteration as stop:
        return True, stop.value


def _in_thread(function: Callable[[Any], Any], argument: Any) -> Future[Any]:
    """A daemon thread and not a pool's, so that a summarizer which hangs cannot keep the program from ending."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(argument))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future
