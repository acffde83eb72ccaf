"""Why a first connection failed. gRPC says little more than that the socket closed, so this tries
a TLS handshake of its own with the same address. It sends no token."""

import socket
import ssl

from capd.core import errors
from capd.core.address import Address
from capd.core.tls import TLS, read_authorities

_SECONDS = 2.0
_WRONG_NAME = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH
_OUT_OF_DATE = (9, 10)  # X509_V_ERR_CERT_NOT_YET_VALID and _CERT_HAS_EXPIRED


def diagnose(address: Address, tls: TLS | None) -> errors.Error | None:
    """None if TLS is not the cause. It blocks."""
    if address.path:
        return None
    host, target = address.host.strip("[]"), address.target
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if tls is None:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif tls.ca:
        context.load_verify_locations(cadata=read_authorities(tls.ca).decode())
    else:
        context.load_default_certs()
    name = (tls and tls.server_name) or host
    shook_hands = False
    try:
        if tls and tls.cert:
            context.load_cert_chain(tls.cert, tls.key)
        with (
            socket.create_connection((host, address.port), _SECONDS) as line,
            context.wrap_socket(line, server_hostname=name) as secured,
        ):
            shook_hands = True
            if tls and secured.recv(1):  # in TLS 1.3, a client hears of its refusal only now
                return None
    except ssl.SSLCertVerificationError as error:
        return _distrusted(target, name, error)
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
        if not shook_hands:
            return _lacks_tls(address) if tls else None
    except (OSError, ValueError):
        return None
    if tls is None:
        return errors.Unavailable(f"The daemon at {target} speaks TLS. Write grpcs://{target}.")
    if not tls.cert:
        return errors.Unauthenticated(
            f"The daemon at {target} wants a client certificate. Set CAPD_TLS_CERT and "
            "CAPD_TLS_KEY, or pass capd.TLS(cert=, key=)."
        )
    return errors.Unauthenticated(
        f"The daemon at {target} refused the client certificate {tls.cert}. Use one that has not "
        "expired, from the authority in the daemon's --tls-client-ca."
    )


def _lacks_tls(address: Address) -> errors.Error | None:
    """Only what answers in the clear lacks TLS. A port with nothing behind it just hangs up."""
    try:
        with socket.create_connection((address.host.strip("[]"), address.port), _SECONDS) as line:
            line.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            if line.recv(9)[3:4] != b"\x04":  # HTTP/2's SETTINGS
                return None
    except OSError:
        return None
    return errors.Unavailable(
        f"The daemon at {address.target} does not speak TLS. Write grpc://{address.target}, or "
        "start it with --tls-cert and --tls-key."
    )


def _distrusted(target: str, name: str, error: ssl.SSLCertVerificationError) -> errors.Error:
    if error.verify_code in _WRONG_NAME:
        cause = (
            f"is not made out to {name}. Connect by a name that it holds, or give that name as "
            "CAPD_TLS_SERVER_NAME or capd.TLS(server_name=)"
        )
    elif error.verify_code in _OUT_OF_DATE:
        cause = f"is out of date ({error.verify_message}). Renew it, or check this machine's clock"
    else:
        cause = (
            f"is not trusted ({error.verify_message}). Name the authority that signed it in "
            "CAPD_TLS_CA or capd.TLS(ca=)"
        )
    return errors.Unavailable(f"The certificate of the daemon at {target} {cause}.")
