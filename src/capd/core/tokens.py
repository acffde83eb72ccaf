"""Bearer tokens."""

import codecs
import os
import re

from capd.core.errors import InvalidArgument

TOKEN_VARIABLE = "CAPD_TOKEN"
TOKEN_FILE_VARIABLE = "CAPD_TOKEN_FILE"
_MOST_BYTES = 4 << 20


def new_token() -> str:
    return os.urandom(24).hex()  # as `secrets` does, without loading hashlib and random


def checked_token(token: str) -> str:
    """A user's token, without the white space that a file or a paste leaves around it."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,512}", token.strip()):
        raise InvalidArgument("A token is 1 to 512 printable ASCII characters, with no spaces.")
    return token.strip()


def given_token(file: str | os.PathLike[str] | None = None) -> str | None:
    """From `file`, or else $CAPD_TOKEN, or else the file that $CAPD_TOKEN_FILE names."""
    if file is None and (token := os.environ.get(TOKEN_VARIABLE)):
        return checked_token(token)
    if file is None and not (file := os.environ.get(TOKEN_FILE_VARIABLE)):
        return None
    text = read_small_file(file, "token file")
    try:
        return checked_token(text)
    except InvalidArgument as error:
        raise InvalidArgument(
            f"The token file {file} must hold a token and nothing else. {error}"
        ) from None


def read_small_file(path: str | os.PathLike[str], what: str) -> str:
    try:
        with open(os.fspath(path), "rb") as file:
            data = file.read(_MOST_BYTES)
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a path"
        # A key that was given in place of its file is not repeated.
        shown = "that was given" if "-----" in str(path) else repr(str(path))
        raise InvalidArgument(f"Cannot read the {what} {shown}: {cause}. Check the path.") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # from PowerShell's `>`
    return data.decode("utf-16" if wide else "utf-8-sig", "replace")
