"""A thread for the user's code, so that a backend which blocks holds up only its own episode."""

import asyncio
import contextlib
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from upshift.agent.usercode import describe, is_users
from upshift.errors import HarnessError

T = TypeVar("T")


class Sidecar:
    """One thread serves a whole episode, as sqlite needs. It is a daemon, so Ctrl-C never waits for it."""

    def __init__(self) -> None:
        self.stuck = False
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    async def run(self, function: Callable[[], T], timeout_s: float) -> T:
        """Raises `HarnessError`, with the user's file and line, if `function` raises or takes too long."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        timer = loop.call_later(timeout_s, self._give_up, future, timeout_s)
        self._tasks.put((function, future))
        try:
            return await future
        finally:
            timer.cancel()

    def close(self) -> None:
        self._tasks.put(None)

    def _serve(self) -> None:
        while task := self._tasks.get():
            function, future = task
            result, error = None, None
            try:
                result = function()
            except HarnessError as failure:
                error = failure
            except BaseException as failure:
                error = HarnessError(describe(failure))
            with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody waits.
                future.get_loop().call_soon_threadsafe(_resolve, future, result, error)

    def _give_up(self, future: asyncio.Future[Any], timeout_s: float) -> None:
        self.stuck = True
        frame = sys._current_frames().get(self._thread.ident or 0)
        places = [place for place in (traceback.extract_stack(frame) if frame else ()) if is_users(place.filename)]
        where = f"{places[-1].filename}, line {places[-1].lineno}: " if places else ""
        message = f"{where}no answer after {timeout_s:g} s. If it needs longer, raise backend_timeout_s in agent.json."
        _resolve(future, None, HarnessError(message))


def _resolve(future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
