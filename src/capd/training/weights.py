"""Loading a tokenizer and a model, and giving the model its adapter."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from trl.chat_template_utils import add_response_schema

from capd.core import errors
from capd.training.settings import Settings


def load_tokenizer(name: str) -> tuple[Any, list[int], int | None]:
    """With the tokens that end a reply, and the context's size. No weights are fetched."""
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    stop = None
    with contextlib.suppress(OSError):  # the file is optional
        stop = transformers.GenerationConfig.from_pretrained(name).eos_token_id
    if tokenizer.chat_template and not getattr(tokenizer, "response_template", None):
        with contextlib.suppress(ValueError):  # TRL does not know it, so calls are plain text
            add_response_schema(tokenizer)
    context = getattr(config.get_text_config(), "max_position_embeddings", None)
    return tokenizer, [stop] if isinstance(stop, int) else list(stop or ()), context


def load_model(name: str, settings: Settings) -> Any:
    """On the first GPU, if there is one. The adapter starts at zero, and stays in float32."""
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:  # emulated, it is slower than float32
        has_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with _loading(name), within_memory():
        base = transformers.AutoModelForCausalLM.from_pretrained(
            name,
            dtype=torch.bfloat16 if has_bf16 else torch.float32,
            device_map={"": 0} if on_gpu else None,
            trust_remote_code=False,
        )
    # Given a slice of positions, torch would copy the head's matrix for each row of the batch.
    base.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0].contiguous())
    transformers.set_seed(settings.seed)
    lora = peft.LoraConfig(
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    return peft.get_peft_model(base, lora)


def load_adapter(model: Any, folder: Path) -> None:
    with _loading(str(folder)):
        peft.set_peft_model_state_dict(model, peft.load_peft_weights(str(folder), device="cpu"))


@contextlib.contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise errors.LimitExceeded(
            "The GPU's memory is full. Lower --micro-batch or --parallel, sample from --vllm on "
            "another GPU, or choose a smaller model."
        ) from None


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except Exception as error:  # the hub, the parsers and safetensors each have their own
        said = " ".join(str(error).split())[:300].rstrip(".")
        raise errors.NotFound(
            f"The model {name} cannot be loaded: {said}. --model takes the name of a causal "
            "language model on the Hugging Face Hub, or a folder that holds one."
        ) from None
