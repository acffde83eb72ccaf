"""What a client imports before its first call."""

IMPORTS = "from hud import connect; import hud.capabilities.ssh"
