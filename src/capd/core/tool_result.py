"""What a tool call returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from capd.core.image import Image


@dataclass(frozen=True)
class ToolResult:
    """What the model is told. `is_error` marks a mistake that it can act on."""

    text: str = ""
    images: Sequence[Image] = field(default_factory=list)
    is_error: bool = False
