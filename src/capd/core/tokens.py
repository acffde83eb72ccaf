"""Bearer tokens."""

import re
import secrets

from capd.core.errors import InvalidArgument

TOKEN_VARIABLE = "CAPD_TOKEN"


def new_token() -> str:
    return secrets.token_hex(24)


def checked_token(token: str) -> str:
    """A user's token, without the white space that a file or a paste leaves around it."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,512}", token.strip()):
        raise InvalidArgument("A token is 1 to 512 printable ASCII characters, with no spaces.")
    return token.strip()
