"""dm_env_rpc, a protocol and a client. The server is ours, and does the least that it can."""

from benchmarks.products import Product

_VERSION = "1.1.7"

PRODUCT = Product(package=__name__, version=_VERSION, requirements=[f"dm-env-rpc=={_VERSION}"])
