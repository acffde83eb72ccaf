"""SWE-ReX's file calls."""

from benchmarks.products.swe_rex.shell import serve
from benchmarks.results import AS_SHIPPED

SETTINGS = {AS_SHIPPED: serve}
