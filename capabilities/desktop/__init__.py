"""An X11 desktop for each session."""

from capd.capabilities.desktop.client import DesktopClient, Window
from capd.capabilities.desktop.spec import Desktop

__all__ = ["Desktop", "DesktopClient", "Window"]
