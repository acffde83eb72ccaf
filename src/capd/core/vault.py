"""An environment's secrets: for its tools and graders, and masked in all that leaves them."""

import base64
import json
import os
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping

from capd.core import errors

_MASK = "<secret>"
_SHORTEST = 8


class Vault(Mapping[str, str]):
    def __init__(self, secrets: Iterable[str] | Mapping[str, str] = ()) -> None:
        """From the names of this process's variables, or from names and values."""
        names = [secrets] if isinstance(secrets, str) else list(secrets)
        source = secrets if isinstance(secrets, Mapping) else os.environ
        self._values: dict[str, str] = {}
        for name in names:
            value = source.get(name) if isinstance(name, str) else None
            if not isinstance(value, str) or not value.strip():
                raise errors.InvalidArgument(
                    f"The secret {name!r} has no value. Set that variable where the daemon runs."
                )
            if len(value.strip()) < _SHORTEST:
                raise errors.InvalidArgument(
                    f"The secret {name!r} has fewer than {_SHORTEST} characters, so masking it "
                    "would spoil other text. Use a longer one."
                )
            self._values[name] = value.strip()
        forms = {form for value in self._values.values() for form in _spellings(value)}
        self._forms = sorted(forms, key=len, reverse=True)
        self._encoded = [form.encode(errors="replace") for form in self._forms]

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<secrets {', '.join(self)}>"

    def mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, _MASK)
        return text

    def blot(self, data: bytes) -> bytes:
        """Masks without changing the length, so that a serialised message stays valid."""
        for form in self._encoded:
            data = data.replace(form, b"*" * len(form))
        return data


def _spellings(value: str) -> Iterator[str]:
    """The ways in which a program that does not mean to leak it would write it."""
    data = value.encode(errors="replace")
    yield from (value, repr(value)[1:-1], repr(data)[2:-1], json.dumps(value)[1:-1])
    yield from (urllib.parse.quote(data, safe=safe) for safe in ("", "/"))
    yield urllib.parse.quote_plus(data)
    for offset in range(3):  # in base64, as in a Basic header, it can start at any byte
        whole = data[offset:][: (len(data) - offset) // 3 * 3]
        yield base64.b64encode(whole).decode()
