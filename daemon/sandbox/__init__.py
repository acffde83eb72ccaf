"""Private worlds for sessions: `capd.core.sandbox.Sandbox`, built from Linux namespaces."""

from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.sandboxes import Sandboxes, open_sandboxes
from capd.daemon.sandbox.session_sandbox import SessionSandbox

__all__ = ["SandboxConfig", "Sandboxes", "SessionSandbox", "open_sandboxes"]
