"""What a training run can be told. `capd train` has a flag for each field."""

from dataclasses import dataclass, field, fields
from typing import Any

from capd.core import errors
from capd.core.limits import require_positive

_MAY_BE_ZERO = ("seed", "calibration_groups", "kl")


def _option(default: object, meaning: str, kind: type = int, free: bool = False) -> Any:
    """A `free` one may change when a run is resumed."""
    return field(default=default, metadata={"help": meaning, "kind": kind, "free": free})


@dataclass(frozen=True, kw_only=True)
class Settings:
    steps: int = _option(100, "updates of the weights; raise it to train on", free=True)
    groups: int = _option(8, "groups in one step")
    group: int = _option(8, "attempts in one group")
    learning_rate: float = _option(2e-5, "AdamW's, constant", float)
    rank: int = _option(16, "of the LoRA adapter")
    kl: float = _option(0.0, "the weight of a penalty for leaving the base model", float)
    seed: int = _option(0, "for the adapter, the order of tasks, the scenes and the sampling")
    temperature: float = _option(1.0, "for training and for both evals", float)
    system: str | None = _option(None, "a system prompt", str)
    max_tokens: int = _option(512, "in one reply")
    max_turns: int = _option(10, "replies in one episode")
    context_tokens: int = _option(4096, "an episode ends when it is this long")
    tool_output_chars: int = _option(4000, "of one tool result")
    timeout: float | None = _option(None, "an episode's seconds (the task's own)", float)
    max_steps: int | None = _option(None, "an episode's tool calls (the task's own)")
    eval_episodes: int = _option(100, "the fewest in each held-out eval")
    calibration_groups: int = _option(8, "played first, to see if rewards differ", free=True)
    parallel: int = _option(64, "episodes at once", free=True)
    micro_batch: int = _option(8, "episodes in one backward pass; lower it to fit", free=True)
    save_every: int = _option(10, "steps between checkpoints", free=True)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.metadata["kind"]
            flag = f"--{option.name.replace('_', '-')}"
            if value is None and option.default is None:
                continue
            if kind is str:
                if not isinstance(value, str):
                    raise errors.InvalidArgument(f"{flag} takes text, not {value!r:.80}.")
            elif option.name not in _MAY_BE_ZERO:
                require_positive(flag, value, whole=kind is int)
            elif type(value) not in (int, kind) or not 0 <= value < 1 << 31:
                raise errors.InvalidArgument(f"{flag} is from 0 to {(1 << 31) - 1}, not {value!r}.")
        if self.group < 2:
            raise errors.InvalidArgument("--group must be 2 or more: GRPO compares attempts.")


def fixed(settings: Settings) -> dict[str, Any]:
    """Those that a resumed run must repeat."""
    return {o.name: getattr(settings, o.name) for o in fields(settings) if not o.metadata["free"]}
