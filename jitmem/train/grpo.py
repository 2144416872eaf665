"""TRL's GRPOTrainer with episodes as its reward. Every use of TRL's private methods is in this file."""

import logging
import random
from collections.abc import Callable, Sequence
from typing import Any

import datasets
import torch
from accelerate.utils import gather_object
from trl import GRPOTrainer
from trl.trainer.utils import split_tensor_dict

from jitmem.config import ModelSettings
from jitmem.models import sampling
from jitmem.models.decoding import Decoder
from jitmem.models.local import as_chat
from jitmem.support.hashing import derive_seed
from jitmem.train import shared_prompt
from jitmem.train.examples import Example
from jitmem.train.rollouts import Rollout, Sample

# TRL prints a whole prompt for each step that has an unscored row. We report those rows ourselves.
logging.getLogger("trl.trainer.grpo_trainer").addFilter(lambda record: "returned None" not in str(record.msg))

_UNFILTERED = ModelSettings(temperature=1.0)


class CuratorTrainer(GRPOTrainer):  # type: ignore[misc]
    """`examples` holds one for each group, in order. `review` sees all ranks' rollouts before each update."""

    def __init__(
        self,
        examples: Sequence[Example],
        play: Callable[[Sequence[Sample]], list[Rollout]],
        review: Callable[[list[Rollout]], None],
        **arguments: Any,
    ) -> None:
        self._examples, self._play, self._review = examples, play, review
        self._rollouts: list[Rollout] = []
        rows = [{"prompt": as_chat(it.prompt), "group": group} for group, it in enumerate(examples)]
        super().__init__(
            reward_funcs=self.task_score, train_dataset=datasets.Dataset.from_list(rows), **arguments
        )
        models = [it for it in (self.model, self.ref_model) if it is not None]
        self._sharing = self.args.per_device_train_batch_size > 1 and all(map(shared_prompt.enable, models))
        # The paper's loss has no term for balancing a mixture of experts.
        self.aux_loss_enabled = False

    def _sample(self, example: Example, number: int, tokens: list[int]) -> Sample:
        return Sample(example, number, tokens, truncated=tokens[-1] not in self.eos_token_ids)

    def task_score(self, completion_ids: list[list[int]], group: list[int], **_: Any) -> list[float | None]:
        """None for an errored episode, which TRL then leaves out of its group's mean."""
        size = self.num_generations
        samples = [
            self._sample(self._examples[index], index * size + row % size, tokens)
            for row, (index, tokens) in enumerate(zip(group, completion_ids, strict=True))
        ]
        self._rollouts = self._play(samples)
        self._review(gather_object(self._rollouts))
        return [None if it.outcome is None else it.outcome.score for it in self._rollouts]

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        self._reseed("step", self.state.global_step)
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        # An unscored row would still get KL, and still count in the loss's denominator.
        mask = batch["completion_mask"]
        mask[torch.tensor([it.outcome is None for it in self._rollouts], device=mask.device)] = 0
        batch["num_items_in_batch"] = self.accelerator.gather(mask.sum()).sum()
        return batch

    def _prepare_inputs(self, generation_batch: Any) -> Any:
        """TRL would shuffle the rows. In their own order, a micro-batch holds payloads of one prompt."""
        turn = self._step % self.args.steps_per_generation
        if turn == 0:
            batch = self._generate_and_score_completions(generation_batch)
            self._buffered_inputs = [
                _trimmed(it) for it in split_tensor_dict(batch, self.args.steps_per_generation)
            ]
        return self._buffered_inputs[turn]

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        ids: torch.Tensor,
        mask: torch.Tensor,
        width: int,
        batch_size: int | None = None,
        **named: Any,
    ) -> Any:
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
        # Entropies are asked for only in the loss, which passes one micro-batch.
        return torch.cat(logps), entropies, None

    def _generate_single_turn(self, prompt_ids: list[list[int]], *rest: Any, **named: Any) -> Any:
        """In process, a group at a time: TRL would hold the cache of a whole step in memory at once."""
        if self.use_vllm:
            return super()._generate_single_turn(prompt_ids, *rest, **named)
        completions: list[list[int]] = []
        for start in range(0, len(prompt_ids), self.num_generations):
            prompts = prompt_ids[start : start + self.num_generations]
            if self.is_fsdp_enabled or self.is_deepspeed_enabled:  # Only TRL can gather sharded weights.
                completions += super()._generate_single_turn(prompts, *rest, **named)[0]
            else:
                completions += self._decode(prompts)
        return completions, None, None

    def _decode(self, prompts: list[list[int]]) -> list[list[int]]:
        """With the decoder that evaluation uses, which reads a repeated prompt once."""
        seeds = torch.randint(2**62, (len(prompts),)).tolist()
        batch = [
            sampling.Sequence(prompt, _UNFILTERED, self.max_completion_length, random.Random(seed))
            for prompt, seed in zip(prompts, seeds, strict=True)
        ]
        was_training = self.model.training
        try:
            with torch.no_grad():
                list(Decoder(self.model.eval(), set(self.eos_token_ids)).decode(batch, lambda _: True))
        finally:
            self.model.train(was_training)
        return [sequence.output for sequence in batch]

    def _reseed(self, *key: object) -> None:
        """So that a step draws the same, whatever came before it: a validation, or a resume."""
        torch.manual_seed(derive_seed(self.args.seed, self.accelerator.process_index, *key))

    def validate(self, examples: Sequence[Example]) -> list[Rollout]:
        """One payload and one episode for each example, with the same seeds every time."""
        rank, ranks = self.accelerator.process_index, self.accelerator.num_processes
        # Every rank has to generate equally often, so the last share is padded.
        share = range(rank, len(examples) + (-len(examples) % ranks), ranks)
        prompts = [as_chat(examples[index % len(examples)].prompt) for index in share]
        self._reseed("validation")
        was_training = self.model.training
        self.model.eval()
        completions = self._generate_single_turn(self._tokenize_prompts(prompts)[0], None, {}, 1)[0]
        self.model.train(was_training)
        pairs = zip(share, completions, strict=True)
        samples = [
            self._sample(examples[index], -1, tokens) for index, tokens in pairs if index < len(examples)
        ]
        rollouts: list[Rollout] = gather_object(self._play(samples))
        return rollouts

    def save_checkpoint(self) -> None:
        """Between updates only."""
        self._save_checkpoint(self.model, None)
        self.callback_handler.on_save(self.args, self.state, self.control)


def _trimmed(batch: dict[str, Any]) -> dict[str, Any]:
    """Without the padding that only other micro-batches need."""
    prompt, payload = (max(int(batch[f"{it}_mask"].sum(1).max()), 1) for it in ("prompt", "completion"))
    return {
        name: value[:, -prompt:]
        if name.startswith("prompt_")
        else value[:, :payload]
        if value.ndim > 1
        else value
        for name, value in batch.items()
    }
