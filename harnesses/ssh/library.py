"""asyncssh, which is an extra."""

import warnings

from capd.core import errors

try:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old key types that it offers and we do not use
        import asyncssh
except ImportError:
    raise errors.missing_extra("ssh", "SSH") from None

__all__ = ["SSH_FAILED", "asyncssh"]

SSH_FAILED = 255
"""The exit code for a fault of SSH itself, not of its command."""
