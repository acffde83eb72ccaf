"""SSH: a session's own server, and the shell's tools on any host."""

from capd.harnesses.ssh.harness import SshHarness as SshHarness  # for its entry point
from capd.harnesses.ssh.harness import connect

__all__ = ["connect"]
