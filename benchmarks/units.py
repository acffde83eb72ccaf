"""Figures and ratios as text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    symbol: str
    size: float
    higher_is_better: bool = False

    def text(self, value: float) -> str:
        return f"{_number(value / self.size)} {self.symbol}"


MS = Unit("ms", 1e-3)
MIB = Unit("MiB", 2**20)
A_SECOND = Unit("a second", 1, higher_is_better=True)


def ratio_text(ratio: float) -> str:
    """For a name to follow: "1/100 of", or "1.3 times"."""
    if 0 < ratio <= 0.5:
        return f"1/{_number(1 / ratio, trimmed=True)} of"
    return f"{_number(ratio, trimmed=True)} times"


def _number(value: float, *, trimmed: bool = False) -> str:
    """To about three digits."""
    places = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 3
    return f"{round(value, places):,g}" if trimmed else f"{value:,.{places}f}"
