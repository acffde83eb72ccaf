"""One object for both `async with open_it() as x` and `x = await open_it()`."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Generic, Protocol, TypeVar


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Opening(Coroutine[Any, Any, T], Generic[T]):
    """Something being opened. Await it and call `close()` later, or use `async with`.

    It is a coroutine too, so `asyncio.create_task` and `asyncio.run` take it.
    """

    def __init__(
        self,
        opener: Coroutine[Any, Any, T],
        leave: Callable[[T], Awaitable[None]] = lambda opened: opened.close(),
    ) -> None:
        self._opener = opener
        self._leave = leave

    async def __aenter__(self) -> T:
        self._opened = await self._opener
        return self._opened

    async def __aexit__(self, *exc_info: object) -> None:
        await self._leave(self._opened)

    def __await__(self) -> Generator[Any, None, T]:
        return self._opener.__await__()

    def send(self, value: Any) -> Any:
        return self._opener.send(value)

    def throw(self, *exc_info: Any) -> Any:
        return self._opener.throw(*exc_info)

    def close(self) -> None:
        self._opener.close()
