"""cua's file calls."""

from benchmarks.products.cua.shell import serve
from benchmarks.results import AS_SHIPPED

SETTINGS = {AS_SHIPPED: serve}
