"""Playwright by itself, in the caller's process: no daemon, no sandbox and no wire."""

from benchmarks.products import Product

PRODUCT = Product(
    package=__name__,
    version="1.66.1",
    requirements=["playwright==1.66.1", "pillow"],
    programs={"chromium-headless-shell": "chromium-headless-shell"},
)
