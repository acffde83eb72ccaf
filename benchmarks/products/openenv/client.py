"""What a client imports before its first call."""

from benchmarks.results import AS_SHIPPED

IMPORTS = {AS_SHIPPED: "from openenv.core.generic_client import GenericEnvClient"}
