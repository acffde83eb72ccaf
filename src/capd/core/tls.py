"""Certificates and keys, read and checked before gRPC sees them: it does not say what is wrong."""

import os
import ssl
from dataclasses import dataclass
from typing import NoReturn, Self

from capd.core.errors import InvalidArgument
from capd.core.tokens import read_small_file


@dataclass(frozen=True, kw_only=True)
class TLS:
    """How a client checks a daemon, and proves itself to it. The files are PEM."""

    ca: str | os.PathLike[str] | None = None
    """The authorities to trust. Default: the public ones."""
    cert: str | os.PathLike[str] | None = None
    """The client's certificate, for a daemon that asks for one."""
    key: str | os.PathLike[str] | None = None
    """That certificate's key. Default: in the same file."""
    server_name: str | None = None
    """The name that the daemon's certificate must hold. Default: the URL's host."""

    @classmethod
    def _from_variables(cls) -> Self:
        names = ("ca", "cert", "key", "server_name")
        return cls(**{name: os.environ.get(f"CAPD_TLS_{name.upper()}") or None for name in names})


def read_authorities(path: str | os.PathLike[str]) -> bytes:
    pem = _read_pem(path, "CA file", "CERTIFICATE")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode())
    except ssl.SSLError:
        raise InvalidArgument(f"The CA file {path} is damaged. Copy it again.") from None
    return pem


def read_identity(
    cert: str | os.PathLike[str] | None, key: str | os.PathLike[str] | None
) -> tuple[bytes, bytes]:
    """A key, and its chain of certificates."""
    if not cert:
        raise InvalidArgument(f"The key {key} needs its certificate. Give that too.")
    key = key or cert
    chain = _read_pem(cert, "certificate file", "CERTIFICATE")
    secret = _read_pem(key, "key file", "PRIVATE KEY")

    def refuse_password() -> NoReturn:
        raise InvalidArgument(
            f"The key {key} has a password. Make a copy without: openssl pkey -in {key} -out KEY"
        )

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, refuse_password)
    except ssl.SSLError as error:
        raise InvalidArgument(
            f"The key {key} and the certificate {cert} cannot be used together "
            f"({(error.reason or 'damaged').lower().replace('_', ' ')}). Give a matching pair."
        ) from None
    return secret, chain


def _read_pem(path: str | os.PathLike[str], what: str, label: str) -> bytes:
    text = read_small_file(path, what)
    if f"{label}-----" not in text:
        raise InvalidArgument(
            f"The {what} {path} holds no {label.lower()} in PEM form, which starts with "
            f"-----BEGIN {label}-----. Name the right file, or convert it with openssl."
        )
    return text.encode("ascii", "ignore")
