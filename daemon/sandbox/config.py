from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from capd.core.limits import Limits
from capd.core.sandbox import SandboxNeeds


@dataclass(frozen=True)
class SandboxConfig:
    needs: SandboxNeeds
    limits: Limits
    scratch: Path
    """A private folder, which the daemon removes."""
    hidden: Sequence[Path]
    """Host paths that no session may see."""
    isolated: bool
    least_isolation: str | None = None
    """The weakest level that the environment accepts."""
    cache: Path | None = None
    """Where images and prepared files are kept, if any task has them."""
