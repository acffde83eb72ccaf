"""Pictures as a browser may be given them: named by their bytes, and never a kind that can run."""

import base64
import binascii
import struct
import zlib

from capd.core import errors

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


def servable(data: bytes, raw_width: int = 0) -> tuple[str, bytes]:
    """The media type and file for an image's file, a data URL, or raw rows of `raw_width`."""
    if raw_width > 0 and data and len(data) % (3 * raw_width) == 0:
        return "image/png", _png(data, raw_width)
    if data.startswith(b"data:"):
        try:
            data = base64.b64decode(data.partition(b";base64,")[2])
        except binascii.Error:
            data = b""
    for signature, media_type in _SIGNATURES.items():
        if data.startswith(signature):
            return media_type, data
    raise errors.NotFound("This is no PNG, JPEG, GIF or WebP picture.")


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _png(pixels: bytes, width: int) -> bytes:
    """Pillow would be a large install for this alone."""
    row = 3 * width
    rows = b"".join(b"\0" + pixels[at : at + row] for at in range(0, len(pixels), row))
    header = struct.pack("!IIBBBBB", width, len(pixels) // row, 8, 2, 0, 0, 0)
    file = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows, 1), b"IEND"):
        file += struct.pack("!I", len(chunk) - 4) + chunk + struct.pack("!I", zlib.crc32(chunk))
    return file
