"""A coding agent's tools: bash, read, write, edit, glob and grep."""

from capd.harnesses.shell.harness import ShellHarness

__all__ = ["ShellHarness"]
