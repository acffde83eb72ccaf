"""The same API without `await`, for scripts, notebooks and trainers that own their loop.

    with capd.sync.launch("env.py") as daemon, daemon.session() as s:
        print(s.shell.run("uname").stdout)

The calls run on one background event loop, and any thread may make them.
"""

import asyncio
import functools
import importlib
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any

from capd.core import errors
from capd.core.opening import Opening

__all__ = ["connect", "evals", "harnesses", "launch", "rollouts"]

_starting = threading.Lock()
_END = object()
_THREAD = "capd-sync"


class _Blocking:
    """Stands for an object that has async methods."""

    def __init__(self, target: Any, leave: Callable[[], Awaitable[None]] | None = None) -> None:
        self._target = target
        self._leave = leave or (lambda: target.close())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._target, name)
        return _blocking(value) if inspect.isroutine(value) else _wrap(value)

    def __getitem__(self, name: str) -> Any:
        return _wrap(self._target[name])

    def __iter__(self) -> Iterator[Any]:
        return _iterate(aiter(self._target))

    def __enter__(self) -> "_Blocking":
        return self

    def __exit__(self, *exc_info: object) -> None:
        _blocking(self._leave)()

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._target) if not name.startswith("_")]

    def __repr__(self) -> str:
        return repr(self._target)


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the thread behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def _wait(work: Coroutine[Any, Any, Any]) -> Any:
    if threading.current_thread().name == _THREAD:
        work.close()
        raise errors.WrongState(
            "capd.sync cannot be called from async code that capd.sync is running, such as an "
            "agent. Use the async API there, or asyncio.to_thread."
        )
    with _starting:
        loop = _background_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, the call must not go on


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    async def call(args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        result = function(*map(_unwrap, args), **{k: _unwrap(v) for k, v in keywords.items()})
        if isinstance(result, Opening):
            return _Blocking(await result.__aenter__(), result.__aexit__)
        return _wrap(await result if inspect.isawaitable(result) else result)

    @functools.wraps(function)
    def blocking(*args: Any, **keywords: Any) -> Any:
        return _wait(call(args, keywords))

    return blocking


def _wrap(value: Any) -> Any:
    if inspect.isasyncgen(value):
        return _iterate(value)
    kind: type = type(value)
    if kind is list:
        return [_wrap(item) for item in value]
    return _Blocking(value) if _has_async_methods(kind) else value


def _unwrap(value: Any) -> Any:
    return value._target if isinstance(value, _Blocking) else value


@functools.cache
def _has_async_methods(kind: type) -> bool:
    return any(
        inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
        for ancestor in kind.__mro__
        for member in vars(ancestor).values()
    )


def _iterate(items: AsyncIterator[Any]) -> Iterator[Any]:
    async def take() -> Any:
        return await anext(items, _END)

    while (item := _wait(take())) is not _END:
        yield _wrap(item)


connect: Callable[..., Any]
launch: Callable[..., Any]
evals: Any
harnesses: Any
rollouts: Any


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module("capd"), name)
    return _Blocking(value) if inspect.ismodule(value) else _blocking(value)


def __dir__() -> list[str]:
    return __all__
