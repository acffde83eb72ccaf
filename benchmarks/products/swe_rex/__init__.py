"""SWE-ReX, which runs commands without isolating them."""

from benchmarks.products import Product

_VERSION = "1.4.0"

PRODUCT = Product(
    package=__name__,
    version=_VERSION,
    # Its client needs aiohttp, undeclared. Its server is quicker with the last two.
    requirements=[f"swe-rex=={_VERSION}", "aiohttp", "uvloop", "httptools"],
)
