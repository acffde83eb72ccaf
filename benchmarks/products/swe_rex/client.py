"""What a client imports before its first call."""

IMPORTS = "from swerex.runtime.remote import RemoteRuntime"
