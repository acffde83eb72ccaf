"""What an author has chosen, and which Chromium serves it."""

import os
import shutil
from dataclasses import dataclass

from capd.core import errors
from capd.core.limits import require_positive

_HEADED = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome", "chrome")
_HEADLESS = ("chromium-headless-shell", "chrome-headless-shell", *_HEADED)
_MOST_SECONDS = 600


@dataclass(frozen=True)
class Settings:
    program: str
    size: tuple[int, int]
    evaluate: bool
    desktop: str | None
    timeout: float
    args: tuple[str, ...]


def find_chromium(executable: str | None, *, headed: bool) -> str:
    if chosen := executable or os.environ.get("CAPD_CHROMIUM"):
        if found := shutil.which(os.path.expanduser(chosen)):
            return os.path.abspath(found)
        setting = "Browser(executable=)" if executable else "CAPD_CHROMIUM"
        raise errors.Unsupported(f"{setting} names {chosen!r}, and there is no such program.")
    for name in _HEADED if headed else _HEADLESS:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise errors.Unsupported(
        f"Browser() needs Chromium, and none is on PATH. Install it (apt-get install "
        f"{'chromium' if headed else 'chromium-headless-shell'}), or name it with "
        "Browser(executable=) or CAPD_CHROMIUM."
    )


def checked_timeout(what: str, seconds: float) -> float:
    require_positive(what, seconds)
    if seconds > _MOST_SECONDS:
        raise errors.InvalidArgument(
            f"{what} is in seconds, at most {_MOST_SECONDS}: not {seconds:g}."
        )
    return seconds
