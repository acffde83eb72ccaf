"""Images that a provider will take: whole, of a known type, and not too large."""

import base64
import functools
import io

from capd.core.answer import Message
from capd.core.image import Image

_LONGEST_SIDE = 2000  # Anthropic's limit for a request with many images
_MOST_BYTES = 3_500_000  # 5 MB in base64


def encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def message_part(image: Image) -> Message:
    return {"type": "image_url", "image_url": {"url": data_url(image)}}


def url_of(part: Message) -> str:
    given = part["image_url"]
    return str(given["url"] if isinstance(given, dict) else given)


def inline(url: str) -> tuple[str, str] | None:
    """The media type and the base64 of a data URL."""
    head, found, data = url.partition(";base64,")
    return (head.removeprefix("data:"), data) if found and head.startswith("data:") else None


def sendable(image: Image) -> Image | None:
    """Labelled by its bytes, and converted if need be. None if it is no picture. This blocks.

    An agent chooses what its tools read, and a request that is refused would spare it its grade.
    """
    import PIL.Image

    try:
        if image.format == "raw":
            picture = PIL.Image.frombytes("RGB", (image.width, image.height), image.data)
        else:
            formats = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
            picture = PIL.Image.open(io.BytesIO(image.data), formats=formats)
            picture.load()
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None
    fits = max(picture.size) <= _LONGEST_SIDE and len(image.data) <= _MOST_BYTES
    if fits and picture.format in ("PNG", "JPEG"):
        return Image(image.data, *picture.size, "png" if picture.format == "PNG" else "jpeg")
    picture = picture.convert("RGB")
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(data := io.BytesIO(), "PNG")
    if data.tell() <= _MOST_BYTES:
        return Image(data.getvalue(), *picture.size)
    picture.save(data := io.BytesIO(), "JPEG", quality=80)
    return Image(data.getvalue(), *picture.size, "jpeg")


@functools.cache
def blank() -> Image:
    """For a field that must hold a screenshot, when there is none."""
    import PIL.Image

    PIL.Image.new("RGB", (64, 64), "grey").save(data := io.BytesIO(), "PNG")
    return Image(data.getvalue(), 64, 64)
