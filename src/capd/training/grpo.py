"""TRL's GRPO trainer, fed with graded groups. It blocks, so it runs in a thread."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, Protocol

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from capd.rollouts import Group, Tokens
from capd.training import shared_prefix
from capd.training.folder import Folder
from capd.training.settings import Settings
from capd.training.weights import within_memory


class Feed(Protocol):
    def play(self, step: int, jobs: Sequence[int]) -> list[Group]:
        """These groups, sampled from the weights as they are after `step` updates."""

    def learned(self, step: int, figures: dict[str, float | None]) -> None: ...


def fit(
    model: Any, tokenizer: Any, settings: Settings, folder: Folder, start: int, feed: Feed
) -> None:
    """Trains from the checkpoint of step `start`, or from the beginning if that is 0."""

    def rollouts(prompts: list[str], trainer: Any) -> dict[str, list[Any]]:
        # TRL repeats each prompt, which is only a job's number, once for each attempt.
        groups = feed.play(trainer.state.global_step, [*map(int, prompts[:: settings.group])])
        return columns(groups, tokenizer.eos_token_id)

    def advantage(advantage: list[float], **others: object) -> list[float]:
        """These sum to zero in each group, so TRL's own subtraction leaves them as they are."""
        return advantage

    class Report(TrainerCallback):  # type: ignore[misc]
        def on_log(self, args: Any, state: Any, control: Any, logs: Any, **others: Any) -> None:
            if "loss" in logs:
                figures = {name: logs.get(name) for name in ("loss", "grad_norm", "entropy", "kl")}
                figures["logprob_gap"] = trainer.take_gap()
                feed.learned(state.global_step, {k: _finite(v) for k, v in figures.items()})

        def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            folder.seal(state.global_step)

    on_gpu = model.device.type == "cuda"
    episodes = settings.groups * settings.group
    # The largest micro-batch that divides a step evenly.
    micro_batch = next(
        n for n in range(min(settings.micro_batch, episodes), 0, -1) if episodes % n == 0
    )
    config = GRPOConfig(
        output_dir=str(folder.checkpoints),
        max_steps=settings.steps,
        num_generations=settings.group,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=episodes // micro_batch,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant",
        beta=settings.kl,
        temperature=settings.temperature,
        loss_type="dapo",
        scale_rewards="none",
        seed=settings.seed,
        shuffle_dataset=False,
        disable_dropout=True,
        use_cpu=not on_gpu,
        bf16=on_gpu and model.dtype == torch.bfloat16,
        activation_checkpointing=on_gpu,
        dataloader_pin_memory=False,
        logging_steps=1,
        save_steps=settings.save_every,
        report_to="none",
        disable_tqdm=True,
    )
    config._n_gpu = min(config.n_gpu, 1)  # with more, Trainer would multiply the batch
    jobs = [str(number) for number in range(settings.steps * settings.groups)]
    trainer = _Trainer(
        model=model,
        reward_funcs=advantage,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": jobs}),
        processing_class=tokenizer,
        callbacks=[Report()],
        rollout_func=rollouts,
    )
    trainer.remove_callback(PrinterCallback)
    with within_memory():
        trainer.train(resume_from_checkpoint=str(folder.checkpoint(start)) if start else None)


def columns(groups: Sequence[Group], filler: int) -> dict[str, list[Any]]:
    """What TRL takes from a `rollout_func`. An error holds its place with one masked token."""
    rows = []
    for rollout in (rollout for group in groups for rollout in group.rollouts):
        tokens, cut = Tokens([filler] * 2, [0.0] * 2, [0] * 2), 1
        if rollout.sequences and rollout.advantage is not None:
            (tokens,) = rollout.sequences
            cut = tokens.prompt_length
        parts = tokens.ids[:cut], tokens.ids[cut:], tokens.logprobs[cut:], tokens.mask[cut:]
        rows.append((*parts, rollout.advantage or 0.0))
    names = ("prompt_ids", "completion_ids", "logprobs", "env_mask", "advantage")
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


class _Trainer(GRPOTrainer):  # type: ignore[misc]
    """The same loss for less work, and a check that it sees the tokens that were sampled."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._gaps: list[float] = []
        self._last_logprobs: Any = None

    def take_gap(self) -> float | None:
        gaps, self._gaps = self._gaps, []
        return fmean(gaps) if gaps else None

    def compute_loss(self, model: Any, inputs: dict[str, Any], **others: Any) -> Any:
        if not self.beta:  # then a row without an advantage adds nothing to the gradient
            rows = inputs["advantages"].nonzero().flatten().tolist() or [0]
            inputs = {
                name: value[rows] if torch.is_tensor(value) and value.dim() else value
                for name, value in inputs.items()
            }
        loss = super().compute_loss(model, inputs, **others)
        sampled = (inputs["completion_mask"] * inputs["tool_mask"]).bool()
        gaps = self._last_logprobs - inputs["sampling_per_token_logps"]
        self._gaps += gaps[sampled].abs().tolist()
        return loss

    def _get_per_token_logps_and_entropies(self, model: Any, *args: Any, **others: Any) -> Any:
        compute: Callable[..., Any] = super()._get_per_token_logps_and_entropies
        # A GPU recomputes activations to save memory, which a shared cache would prevent.
        if self.args.use_cpu and not self.aux_loss_enabled:
            compute = self._with_shared_prefix
        result = compute(model, *args, **others)
        self._last_logprobs = result[0].detach()
        return result

    def _with_shared_prefix(self, model: Any, ids: Any, mask: Any, keep: int, **_: Any) -> Any:
        pairs = zip(ids[:, :-keep], mask[:, :-keep].bool(), strict=True)
        prompts = [row[shown].tolist() for row, shown in pairs]
        used = int(mask[:, -keep:].sum(1).max())
        replies = ids[:, -keep:][:, :used]
        output, _mask = shared_prefix.forward(model, prompts, replies[:, :-1], used)
        logprobs = (output.logits.float() / self.temperature).log_softmax(-1)
        chosen = logprobs.gather(2, replies.unsqueeze(2)).squeeze(2)
        with torch.no_grad():
            entropies = -(logprobs.exp() * logprobs).sum(-1)
        pad = torch.nn.functional.pad
        return pad(chosen, (0, keep - used)), pad(entropies, (0, keep - used)), None


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
