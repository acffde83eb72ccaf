"""A page that changes, and its screenshots."""

import io
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol
from urllib.parse import quote

import PIL.Image

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler

SIZE = (1280, 800)
_ROWS = "".join(
    f"<tr style='background: hsl({n * 9} 60% 92%)'><td>Order {n * 7919}<td>{n * 37 % 101}.50"
    f"<td><a href=#>Customer {n}</a><td><input value='note {n}'><td><button>Refund</button>"
    for n in range(40)
)
_PAGE = f"<body style='font: 15px sans-serif'><h1>Orders</h1><table width=100%>{_ROWS}</table>"


class Page(NamedTuple):
    evaluate: Callable[[str], Awaitable[object]]
    png: Callable[[], Awaitable[bytes]]
    """The page as it is now, with no wait for it to settle."""


class Adapter(Protocol):
    def show(self, url: str) -> AbstractAsyncContextManager[Page]:
        """Opens a page of `SIZE` in Debian's chromium-headless-shell."""


async def page_png(adapter: Adapter) -> Series:
    sampler = Sampler()
    async with adapter.show(f"data:text/html,{quote(_PAGE)}") as page:
        for number in sampler:
            colour = (number % 256, 230, 230)
            await page.evaluate(f"document.body.style.background = 'rgb{colour}'")
            with sampler.timed():
                png = await page.png()
            picture = PIL.Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB")
            check(picture.size == SIZE, f"The screenshot is {picture.size}.")
            check(picture.getpixel((1, 1)) == colour, "The screenshot is stale.")
    return {AS_SHIPPED: sampler.samples}
