"""A Chromium for each session."""

from capd.capabilities.browser.client import BrowserClient, Element
from capd.capabilities.browser.records import BrowserState, Logs
from capd.capabilities.browser.spec import Browser

__all__ = ["Browser", "BrowserClient", "BrowserState", "Element", "Logs"]
