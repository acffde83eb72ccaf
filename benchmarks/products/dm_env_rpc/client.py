"""What a client imports before its first call."""

from benchmarks.results import AS_SHIPPED

IMPORTS = {AS_SHIPPED: "from dm_env_rpc.v1 import connection, tensor_utils"}
