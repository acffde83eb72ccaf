"""Comparing an answer with the one that is expected. No answer makes these raise."""

import decimal
import math
import re
import unicodedata
from collections import deque
from decimal import Decimal

from capd.core.errors import InvalidArgument

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!,?\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+"
_NUMBER = re.compile(
    # After a letter or a digit, a hyphen is no minus sign: "10-12". A digit there is part of a
    # name or of another number: "v12", "1.2.12", "3,12", "2^12".
    r"(?<![A-Za-z_\d^])(?<!\^[-{])(?<!\d[.,])(?P<sign>(?<![-)])-)?[$€£]?"
    rf"(?>(?P<top>(?:{_DIGITS})(?:[eE][-+]?\d+)?))(?>(?: ?/ ?(?P<bottom>{_DIGITS}))?)"
    r"(?P<more>[.,]\d|\^|[⁰¹²³⁴-⁹])?"
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){0,400}+)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,200})\}\{([^{}]{1,200})\}")
_RESPELLINGS = (
    (r"\\[dt]?frac ?(\d)(\d)", r"\1/\2"),
    (r"(?i)[\u2212\u2013]|\b(?:minus|negative) ", "-"),
    (r"\{,\}|(?<=\d)(?:\\,|,\\!|[_'\u00a0\u2009\u202f]| (?=0))(?=\d{3}(?!\d))", ","),
    (r"\^\{?\\circ\}?", "°"),
    (r"(?<!\w)_{1,3}(?=-?\d)", ""),  # Markdown's emphasis
    (r"(?:√|\\?sqrt) ?[({]?(?=\d)", "0^"),  # a root is another number, as a power is
    (r"(?<=-)[*`(]+|(?<=-)\\?\$", ""),  # as in -(12) and -**12**
)
_ARITHMETIC = decimal.Context(prec=100, traps=[])


def exact(answer: str, expected: object, *, ignore_case: bool = False) -> float:
    """1 if the two are the same text, apart from white space at the ends and Unicode's forms."""

    def plain(value: object) -> str:
        text = unicodedata.normalize("NFC", str(value)).replace("\r\n", "\n").strip()
        return text.casefold() if ignore_case else text

    return float(plain(answer) == plain(expected))


def numeric(
    answer: str, expected: float | str, *, tolerance: float = 0.0, relative: float = 0.0
) -> float:
    r"""1 if the answer's last number, or the last in its last `\boxed{}`, is the expected one.

    It may be off by `tolerance`, or by `relative` times the expected number.
    """
    wanted = _last_number(str(expected))
    if wanted is None:
        raise InvalidArgument(f"numeric expects a number, not {expected!r:.80}.")
    if not all(0 <= bound < math.inf for bound in (tolerance, relative)):
        raise InvalidArgument("numeric's tolerance and relative are finite numbers from 0 up.")
    given = _last_number(str(answer))
    if given is None:
        return 0.0
    with decimal.localcontext(_ARITHMETIC):
        # A fraction is inexact as a float, as in 0.1 + 0.2. A whole number never is.
        rounding = Decimal(0 if wanted == wanted.to_integral_value() else "1e-12")
        share = max(Decimal(str(relative)), rounding)
        return float(abs(given - wanted) <= max(Decimal(str(tolerance)), share * abs(wanted)))


def _last_number(text: str) -> Decimal | None:
    text = (_BOXED.findall(text) or [text])[-1]
    text = _FRACTION.sub(r"\1/\2", text)
    for spelling, usual in _RESPELLINGS:
        text = re.sub(spelling, usual, text)
    for match in deque(_NUMBER.finditer(text), maxlen=1):
        if match["more"]:
            return None
        top, bottom = (
            _ARITHMETIC.create_decimal((match[part] or "1").replace(",", ""))
            for part in ("top", "bottom")
        )
        value = _ARITHMETIC.divide(top, bottom)
        if value.is_finite():
            return value.copy_negate() if match["sign"] == "-" else value
    return None
