"""The update: TRL's GRPOTrainer, made to train on the steps that step.py begins.

It overrides several of TRL's private methods. They stand here in the order in which a step calls them.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import datasets
import torch
import transformers
from trl.trainer import grpo_trainer
from trl.trainer.utils import split_tensor_dict

from jitmem.config.trl_options import CLIPPING_LOSSES
from jitmem.support.hashing import derive_seed
from jitmem.support.terminal import log
from jitmem.train import sampler, shared_prompt
from jitmem.train.protocols import Completion, Policy, Step, Tokens
from jitmem.train.silence import advantages_with_silence
from jitmem.train.stopwatch import Stopwatch
from jitmem.train.trl import reference
from jitmem.train.trl.figures import StepFigures
from jitmem.train.trl.repeating import RepeatingTrainer
from jitmem.train.trl.saving import SavingTrainer

# TRL prints a whole prompt for each step that has an unscored row. We report those rows ourselves.
logging.getLogger("trl.trainer.grpo_trainer").addFilter(lambda record: "returned None" not in str(record.msg))

_MEANS_OVER_ROWS = ("grpo", "sapo", "dr_grpo", "luspo")
"""The loss types that divide by the number of rows, and not of tokens."""


class CuratorTrainer(SavingTrainer, RepeatingTrainer):
    """Is the `Policy` that a step samples from, and updates the curator on that step's rewards."""

    current_step: Step
    current_advantages: list[float | None]
    """Of that step's completions on all the ranks. None for one that the update leaves out."""

    def __init__(
        self,
        begin_step: Callable[[int, Policy], Step],
        stopwatch: Stopwatch,
        *,
        lagging: bool = False,
        silence_floor: float | None = None,
        **arguments: Any,
    ) -> None:
        """With `lagging`, a step's completions may come from older weights.

        With a `silence_floor`, each group begins with a silence that was not sampled.
        """
        args = arguments["args"]
        # TRL wants a row of data for each group of the run. Steps choose their own prompts.
        groups = args.max_steps * args.generation_batch_size // args.num_generations
        blank_rows = datasets.Dataset.from_dict({"prompt": [""] * groups})
        self._colocated = args.use_vllm and args.vllm_mode == "colocate"
        # A reference that follows the policy moves in steps which 16 bits would round away.
        narrow = not args.sync_ref_model
        with ExitStack() as swaps:  # TRL's constructor offers no hook for either of these.
            prepare = reference.narrow_and_shard if narrow else reference.shard
            swaps.enter_context(patch.object(grpo_trainer, "prepare_fsdp", prepare))
            if self._colocated:
                from jitmem.train.trl.vllm_sampler import ColocatedSampler

                swaps.enter_context(patch.object(grpo_trainer, "VLLMGeneration", ColocatedSampler))
            super().__init__(reward_funcs=self.task_score, train_dataset=blank_rows, **arguments)
        self._sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        if self.ref_model is not None and narrow and args.bf16 and not self._sharded:
            reference.narrow_linear_layers(self.ref_model)
        self.remove_callback(transformers.PrinterCallback)
        self._begin_step, self._stopwatch, self._lagging = begin_step, stopwatch, lagging
        self._silence_floor = silence_floor
        models = [model for model in (self.model, self.ref_model) if model is not None]
        self._sharing = self.args.per_device_train_batch_size > 1 and all(map(shared_prompt.enable, models))
        self._figures = StepFigures(self.accelerator)
        # The paper's loss has no term for balancing a mixture of experts.
        self.aux_loss_enabled = False

    def _prepare_inputs(self, generation_batch: Any) -> Any:
        """The next micro-batch. TRL would shuffle the rows, but in their own order they share a prompt."""
        if self._turn == 0 and self._update == 0:
            batch = self._generate_and_score_completions(generation_batch)
            self._buffered_inputs = split_tensor_dict(batch, self.args.steps_per_generation)
        batch = self._buffered_inputs[self._turn]
        if self.beta == 0 and not self._entropy_bonus_enabled and not batch["advantages"].any():
            # Its gradient is zero. A token's worth of it still runs, to keep the ranks in step.
            masked_out = torch.zeros_like(batch["completion_mask"])
            batch = _without_padding(batch | {"completion_mask": masked_out}, prompt_width=2)
        return _without_padding(batch)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        self.current_step = step = self._begin_step(self.state.global_step, self)
        texts = self.processing_class.batch_decode([completion.prompt for completion in step.completions])
        # TRL takes the completions, runs the reference model, asks for the rewards, and finds the advantages.
        batch: dict[str, Any] = super()._generate_and_score_completions([{"prompt": text} for text in texts])
        if self._lagging:  # The ratio's denominator. The weights that wrote the briefings are gone.
            batch["old_per_token_logps"] = batch["sampling_per_token_logps"].clone()
        self._zero_tied_groups(batch["advantages"], step.rewards())
        if self._silence_floor is not None:
            self._weigh_silence(batch, step, self._silence_floor)
        self._leave_out_unscored(batch, step.rewards())
        advantages = self.accelerator.gather(batch["advantages"]).tolist()
        lengths = self.accelerator.gather(batch["completion_mask"].sum(1)).tolist()
        self.current_advantages = [
            advantage if length else None for advantage, length in zip(advantages, lengths, strict=True)
        ]
        return batch

    def _zero_tied_groups(self, advantages: torch.Tensor, rewards: Sequence[float | None]) -> None:
        """In 32 bits, the mean of equal rewards may miss them. Scaling and Adam would magnify that noise."""
        for start in range(0, len(rewards), self.num_generations):
            group = slice(start, start + self.num_generations)
            if len(set(rewards[group]) - {None}) < 2:
                advantages[group] = 0

    @torch.no_grad()
    def _weigh_silence(self, batch: dict[str, Any], step: Step, floor: float) -> None:
        for start in range(0, len(step.completions), self.num_generations):
            group, (prompt, silence, _) = slice(start, start + self.num_generations), step.completions[start]
            ids = torch.tensor([prompt + silence], device=self.accelerator.device)
            [logps], _, _ = self._get_per_token_logps_and_entropies(
                self.model, ids, torch.ones_like(ids), len(silence)
            )
            replies = [completion.tokens for completion in step.completions[group]]
            advantages = advantages_with_silence(
                replies, step.rewards()[group], float(logps.sum().exp()), floor
            )
            batch["advantages"][group] = torch.tensor(advantages)
            if "ref_per_token_logps" in batch:  # The estimate of the KL holds only for sampled tokens.
                batch["ref_per_token_logps"][start, : len(silence)] = logps

    def _leave_out_unscored(self, batch: dict[str, Any], rewards: Sequence[float | None]) -> None:
        """An unscored row would still get KL, and still count in the loss's denominator."""
        mask = batch["completion_mask"]
        scored = torch.tensor([reward is not None for reward in rewards], device=mask.device)
        mask[~scored] = 0
        batch["scored_share"] = self.accelerator.gather(scored.float()).mean()
        batch["num_items_in_batch"] = self.accelerator.gather(mask.sum()).sum()
        if not batch["num_items_in_batch"] and self.is_world_process_zero():
            log.warning(
                "Every briefing of step %d was cut off, and so masked. Raise curator.max_tokens, or remove "
                "train.trl.mask_truncated_completions.",
                self.state.global_step + 1,
            )

    # What a step samples with. Validation and a bank's refresh use them too.

    def reseed(self, *key: object) -> None:
        torch.manual_seed(derive_seed(self.args.seed, self.accelerator.process_index, *key))
        if self._colocated:
            engine = self.accelerator.process_index // self.args.vllm_tensor_parallel_size
            self.vllm_generation.reseed(derive_seed(self.args.seed, engine, *key))

    def write(self, prompts: Sequence[Tokens], copies: int = 1) -> list[Completion]:
        repeated = [prompt for prompt in prompts for _ in range(copies)]
        replies, logprobs = self._sample(repeated, copies)
        return list(map(Completion, repeated, replies, logprobs or [None] * len(replies)))

    def _sample(self, prompts: list[Tokens], copies: int) -> tuple[list[Tokens], Sequence[Any] | None]:
        if self.use_vllm:
            return super()._generate_single_turn(prompts, None, {}, copies)[:2]  # type: ignore[no-any-return]
        if not self._sharded:
            return sampler.sample(self.model, prompts, self.max_completion_length, set(self.eos_token_ids))
        # Only TRL can gather sharded weights. In one call, it would hold a whole step's cache.
        replies: list[Tokens] = []
        for start in range(0, len(prompts), self.num_generations):
            group = prompts[start : start + self.num_generations]
            replies += super()._generate_single_turn(group, None, {}, copies)[0]
        return replies, None

    # Where TRL would tokenise, generate and score, it gets the current step's values.

    def _tokenize_prompts(self, prompts: list[Any]) -> Any:
        """The tokens that evaluation would send. TRL's differ where a prompt begins the answer."""
        return [completion.prompt for completion in self.current_step.completions], None, {}

    def _generate_single_turn(self, *_: Any, **__: Any) -> Any:
        _prompts, replies, logprobs = map(list, zip(*self.current_step.completions, strict=True))
        return replies, None if None in logprobs else logprobs, None

    def task_score(self, **_: Any) -> list[float | None]:
        """TRL's reward function. It leaves a None out of its group's mean."""
        self._stopwatch.lap("reference")
        return self.current_step.rewards()

    # The loss, on one micro-batch at a time.

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        mask = inputs["completion_mask"]
        if self._may_skip_a_pass() and not mask.any():
            self._add_clipped(0, mask)
            return torch.zeros((), device=self.accelerator.device, requires_grad=True)
        loss = super()._compute_loss(model, inputs)
        # TRL would give each micro-batch the same weight in its figures, even one that is all masked.
        figures = self._metrics["train"]
        if self.beta and self._update == 0:
            self._figures.add_mean("kl", figures["kl"][-1], mask.sum(), among=mask.sum())
        if clipped := figures.get("cispo_clip_ratio") or figures.get("clip_ratio/region_mean"):
            self._add_clipped(clipped[-1], mask)
        return loss / inputs["scored_share"] if self.loss_type in _MEANS_OVER_ROWS else loss

    def _may_skip_a_pass(self) -> bool:
        """Ranks keep in step, the first pass gives every weight a gradient, and the last adapts the bonus."""
        is_alone = self.accelerator.num_processes == 1 and not self._sharded
        return is_alone and self._turn > 0 and not self._entropy_bonus_enabled

    def _add_clipped(self, share: float, mask: torch.Tensor) -> None:
        """`share` is TRL's, of the pass at work. Ours is of the last update, and counts tied groups too."""
        if self._update < self._updates - 1 or self.loss_type not in (*CLIPPING_LOSSES, "cispo"):
            return
        with_tied = self._buffered_inputs[self._turn]["completion_mask"]
        if self.importance_sampling_level == "sequence":
            self._figures.add_mean("clipped", share, len(mask), among=with_tied.any(1).sum())
        else:
            # TRL takes a pass that is one token wide for sequences, and counts its masked rows too.
            count = len(mask) if mask.shape[1] == 1 else mask.sum()
            self._figures.add_mean("clipped", share, count, among=with_tied.sum())

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        ids: torch.Tensor,
        mask: torch.Tensor,
        width: int,
        batch_size: int | None = None,
        **named: Any,
    ) -> Any:
        """Of each row's last `width` tokens. Where the rows have one prompt, it is computed once."""
        logps, entropies, size = [], None, batch_size or len(ids)
        for rows, seen in zip(torch.split(ids, size), torch.split(mask, size), strict=True):
            if self._sharing and shared_prompt.can_share(rows, seen, width):
                with self.accelerator.autocast():
                    scored, entropies = shared_prompt.score(model, rows, seen, width)
            else:
                scored, entropies, _ = super()._get_per_token_logps_and_entropies(
                    model, rows, seen, width, **named
                )
            logps.append(scored)
        # Only the loss asks for entropies.
        if named.get("compute_entropy") and entropies is not None and self._update == 0:
            self._note_first_update(logps[0].detach(), entropies, mask[:, -width:].bool())
        return torch.cat(logps), entropies, None

    def _note_first_update(self, logps: torch.Tensor, entropies: torch.Tensor, real: torch.Tensor) -> None:
        batch = self._buffered_inputs[self._turn]
        # The ratio's denominator. With no lag, these weights wrote the briefings, so it needs no pass.
        old = batch.setdefault("old_per_token_logps", logps)[:, : logps.shape[1]]
        if self._lagging:  # vLLM may report NaN for a token, which then goes uncorrected.
            old.copy_(torch.where(old.isnan(), logps, old))
        self._figures.add("entropy", entropies[real])
        sampled = batch.get("sampling_per_token_logps")
        if sampled is not None:
            self._figures.add("sampler_gap", (logps - sampled[:, : logps.shape[1]])[real].abs())

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            self._metrics["train"].update({name: [mean] for name, mean in self._figures.take().items()})
            self._metrics["train"]["truncated"] = self._metrics["train"]["completions/clipped_ratio"]
        super().log(logs, start_time)

    def report(self, figures: dict[str, Any]) -> None:
        """Send figures of our own to whatever `report_to` names."""
        transformers.Trainer.log(self, figures)

    def close(self) -> None:
        if self._colocated:
            self.vllm_generation.close()


def _without_padding(batch: dict[str, Any], prompt_width: int | None = None) -> dict[str, Any]:
    """Cut the padding that only other micro-batches need: prompts have theirs on the left."""
    prompt_width = prompt_width or _longest(batch["prompt_mask"])
    reply_width = _longest(batch["completion_mask"])
    cut = dict(batch)
    for name, value in batch.items():
        if name.startswith("prompt_"):
            cut[name] = value[:, -prompt_width:]
        elif value.ndim > 1:
            cut[name] = value[:, :reply_width]
    return cut


def _longest(mask: torch.Tensor) -> int:
    return max(int(mask.sum(1).max()), 1)
