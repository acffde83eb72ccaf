"""What a tool's result passes through on its way to the caller."""

from dataclasses import dataclass

from capd.core import errors, json_text
from capd.core.limits import MIB
from capd.core.tool_result import ToolResult
from capd.core.vault import Vault
from capd.protos import tools_pb2 as pb

_MOST_IMAGE_BYTES = 16 * MIB


@dataclass(frozen=True)
class Outlet:
    secrets: Vault
    most_bytes: int

    def outcome(self, result: ToolResult) -> pb.ToolOutcome:
        if sum(len(image.data) for image in result.images) > _MOST_IMAGE_BYTES:
            return self.mistake(f"The tool's images pass the {_MOST_IMAGE_BYTES // MIB} MiB limit.")
        # Masking comes first, or a cut could leave half of a secret that no longer matches.
        data = self.secrets.mask(result.text).encode(errors="replace")
        if (extra := len(data) - self.most_bytes) > 0:
            half = self.most_bytes // 2
            data = data[:half] + b"\n[... %d bytes cut ...]\n" % extra + data[half + extra :]
        return pb.ToolOutcome(
            text=data.decode(errors="ignore"),
            images=[image._to_wire() for image in result.images],
            is_error=result.is_error,
        )

    def mistake(self, text: str) -> pb.ToolOutcome:
        return self.outcome(ToolResult(text, is_error=True))

    def timed_out(self, name: str, seconds: float) -> pb.ToolOutcome:
        return self.mistake(f"The tool {name:.80} timed out after {seconds:g} s, and was stopped.")

    def fault(self, error: errors.Error) -> errors.Error:
        message = json_text.encodable(self.secrets.mask(str(error)))
        return errors.from_kind(errors.kind_of(error), message)
