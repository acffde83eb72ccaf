"""SWE-ReX's server, which has no sessions."""

from benchmarks.products.swe_rex.shell import serve
from benchmarks.workloads.startup import with_one_shell

start = with_one_shell(serve)
