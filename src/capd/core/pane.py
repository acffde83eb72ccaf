"""What a capability shows to someone who watches a session."""

from dataclasses import dataclass

from capd.core.image import Image


@dataclass(frozen=True)
class Pane:
    title: str
    """Such as a camera's name or a running command. Empty for a screen."""
    content: Image | str
