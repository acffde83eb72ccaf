"""Tools with which a model browses by reference: it reads a snapshot, and acts on its elements."""

from capd.harnesses.browser.harness import BrowserHarness

__all__ = ["BrowserHarness"]
