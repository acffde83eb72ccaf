"""What a client imports before its first call."""

IMPORTS = "from dm_env_rpc.v1 import connection, tensor_utils"
