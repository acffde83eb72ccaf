"""capd's `upload` and `download`, which stream from file to file."""

from benchmarks.products.capd.shell import serve
from benchmarks.results import AS_SHIPPED

SETTINGS = {AS_SHIPPED: serve}
