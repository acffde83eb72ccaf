"""SSH: a session's own server, and the shell's tools on any host."""

from capd.harnesses.ssh.harness import SshHarness, connect

__all__ = ["SshHarness", "connect"]
