"""What a client imports before its first call."""

from benchmarks.results import AS_SHIPPED

IMPORTS = {AS_SHIPPED: "from swerex.runtime.remote import RemoteRuntime"}
