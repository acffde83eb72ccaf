"""cua's computer server, which isolates nothing. It has no authentication, so it gets loopback."""

from benchmarks.products import Product

_VERSION = "0.3.46"

PRODUCT = Product(
    package=__name__,
    version=_VERSION,
    # It does not start with later versions of FastAPI.
    requirements=[f"cua-computer-server=={_VERSION}", "fastapi==0.136.3", "uvloop", "httptools"],
)
