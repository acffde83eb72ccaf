"""What a client imports before its first call."""

IMPORTS = "from capd import connect; import capd.capabilities.shell.client"
