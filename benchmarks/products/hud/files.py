"""hud's files, over SSH."""

from benchmarks.products.hud.shell import serve
from benchmarks.results import AS_SHIPPED

SETTINGS = {AS_SHIPPED: serve}
