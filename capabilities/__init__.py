"""What an environment can lend an agent, and the interface for adding more."""

from typing import TYPE_CHECKING

from capd.core.capability import Caller, Capability, Host, Link, Service, Worker, World
from capd.core.lazy import lazy_names
from capd.core.role import Role
from capd.core.sandbox import Sandbox, SandboxNeeds
from capd.core.saved import Saved

if TYPE_CHECKING:
    from capd.capabilities.app import App
    from capd.capabilities.browser import Browser
    from capd.capabilities.desktop import Desktop
    from capd.capabilities.robot import Robot
    from capd.capabilities.shell import Shell
    from capd.capabilities.tools import Mcp
    from capd.core.pane import Pane
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "App": "capd.capabilities.app",
            "Browser": "capd.capabilities.browser",
            "Desktop": "capd.capabilities.desktop",
            "Mcp": "capd.capabilities.tools",
            "Pane": "capd.core.pane",
            "Robot": "capd.capabilities.robot",
            "Shell": "capd.capabilities.shell",
        },
    )

__all__ = [
    "App",
    "Browser",
    "Caller",
    "Capability",
    "Desktop",
    "Host",
    "Link",
    "Mcp",
    "Pane",
    "Robot",
    "Role",
    "Sandbox",
    "SandboxNeeds",
    "Saved",
    "Service",
    "Shell",
    "Worker",
    "World",
]
