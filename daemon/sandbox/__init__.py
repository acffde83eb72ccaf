"""Private worlds for sessions: `capd.core.sandbox.Sandbox`, built from Linux namespaces."""

from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.orders import Base
from capd.daemon.sandbox.sandboxes import Sandboxes, open_sandboxes
from capd.daemon.sandbox.session_sandbox import SessionSandbox
from capd.daemon.sandbox.snapshot import Snapshot

__all__ = ["Base", "SandboxConfig", "Sandboxes", "SessionSandbox", "Snapshot", "open_sandboxes"]
