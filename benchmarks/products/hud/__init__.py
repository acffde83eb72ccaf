"""hud, with its workspace isolated by bubblewrap and its optional file tracking off."""

from benchmarks.products import Product

_VERSION = "0.6.21"

PRODUCT = Product(
    package=__name__,
    version=_VERSION,
    requirements=[f"hud[robot]=={_VERSION}"],
    programs={"bwrap": "bubblewrap", "Xvnc": "tigervnc-standalone-server"},
)
