"""Xvnc and Openbox, started by hand: what any desktop costs."""

from benchmarks.products import Product

PRODUCT = Product(
    package=__name__,
    requirements=[],
    programs={"Xvnc": "tigervnc-standalone-server", "openbox": "openbox"},
)
