"""OpenEnv's server and its websocket client."""

from benchmarks.products import Product

_VERSION = "0.10.0"

PRODUCT = Product(
    package=__name__, version=_VERSION, requirements=[f"openenv=={_VERSION}", "uvloop", "httptools"]
)
