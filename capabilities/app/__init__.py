"""A program that runs beside each session, such as a web app or a database."""

from capd.capabilities.app.spec import App

__all__ = ["App"]
