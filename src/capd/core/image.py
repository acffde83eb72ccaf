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

    def _to_wire(self) -> common_pb2.Image:
        return common_pb2.Image(
            format=self.format, width=self.width, height=self.height, data=self.data
        )

    @classmethod
    def _from_wire(cls, image: common_pb2.Image) -> Self:
        return cls(image.data, image.width, image.height, cast(ImageFormat, image.format))
