"""The image's health check: gRPC's own, written out as HTTP/2 frames, since importing gRPC every
few seconds would cost ten times as much. Under TLS it asks only whether the daemon answers."""

import socket
import sys

ADDRESS = ("127.0.0.1", 7433)
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
SERVING = b"\x08\x01"
FIELDS = {
    b":method": b"POST",
    b":scheme": b"http",
    b":path": b"/grpc.health.v1.Health/Check",
    b":authority": b"localhost",
    b"content-type": b"application/grpc",
    b"te": b"trailers",
}


def frame(kind, flags, stream, body=b""):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body


def is_serving():
    """None if what listens does not speak plain HTTP/2."""
    fields = b"".join(b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in FIELDS.items())
    with socket.create_connection(ADDRESS, timeout=5) as link, link.makefile("rb") as replies:
        link.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(SETTINGS, 0, 0)
            + frame(HEADERS, END_HEADERS, 1, fields)
            + frame(DATA, END_STREAM, 1, bytes(5))
        )
        verdict = None
        while len(head := replies.read(9)) == 9:
            verdict = False
            body = replies.read(int.from_bytes(head[:3]))
            if head[3] == DATA or (head[3] == HEADERS and head[4] & END_STREAM):
                return body[5:] == SERVING
        return verdict


def answers_tls():
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # nothing is sent
    context.set_alpn_protocols(["h2"])
    with socket.create_connection(ADDRESS, timeout=5) as link, context.wrap_socket(link):
        return True


def main():
    try:
        try:
            serving = is_serving()
        except ConnectionResetError:
            serving = None
        if not (answers_tls() if serving is None else serving):
            sys.exit("The daemon is not taking sessions.")
    except OSError as error:
        sys.exit(f"The daemon does not answer on port {ADDRESS[1]}: {error}")


if __name__ == "__main__":
    main()
