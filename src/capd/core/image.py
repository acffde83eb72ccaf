"""Pictures, as screens, cameras and tools give them."""

import struct
from dataclasses import dataclass, field
from typing import Literal, Self, cast

from capd.protos import common_pb2

ImageFormat = Literal["png", "jpeg", "raw"]


@dataclass(frozen=True)
class Image:
    """A picture. `raw` data is rows of RGB bytes from the top left."""

    data: bytes = field(repr=False)
    width: int
    height: int
    format: ImageFormat = "png"

    @property
    def media_type(self) -> str:
        return "application/octet-stream" if self.format == "raw" else f"image/{self.format}"

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """A PNG or JPEG file, if it is whole. A provider would refuse the turn for a cut one."""
        if data.startswith(b"\x89PNG\r\n\x1a\n") and data.endswith(b"IEND\xaeB`\x82"):
            return cls(data, *struct.unpack_from("!II", data, 16)) if len(data) > 45 else None
        if data.startswith(b"\xff\xd8") and b"\xff\xd9" in data:
            at = 2
            for _ in range(1000):
                if at + 9 > len(data) or data[at] != 0xFF:
                    break
                marker, length, height, width = struct.unpack_from("!xBHxHH", data, at)
                if marker in (0xC0, 0xC1, 0xC2):  # the start of a frame
                    return cls(data, width, height, "jpeg")
                at += 2 + length
        return None

    def _to_wire(self) -> common_pb2.Image:
        return common_pb2.Image(
            format=self.format, width=self.width, height=self.height, data=self.data
        )

    @classmethod
    def _from_wire(cls, image: common_pb2.Image) -> Self:
        return cls(image.data, image.width, image.height, cast(ImageFormat, image.format))
