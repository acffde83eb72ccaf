"""The bare server."""

from benchmarks.products.floor.shell import serve
from benchmarks.workloads.startup import with_one_shell

start = with_one_shell(serve)
