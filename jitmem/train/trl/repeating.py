"""`train.trl.num_iterations`: several updates on one step's briefings, all inside that step.

TRL would count each update as a step. It could then validate, save or stop between two of them, and a resume
from there would sample and pay again. Here the Trainer sees one step, and applies only its last update.
"""

from contextlib import nullcontext
from typing import Any

import torch
from trl import GRPOTrainer


class RepeatingTrainer(GRPOTrainer):  # type: ignore[misc]
    """A GRPOTrainer that goes over each step's micro-batches `num_iterations` times."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._updates: int = self.args.num_iterations
        self.num_iterations = 1
        self._update = 0
        """Which of the step's updates is at work."""

    @property
    def _turn(self) -> int:
        """Which of the update's micro-batches is at work."""
        return int(self._step % self.args.steps_per_generation)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> torch.Tensor:
        """One micro-batch of the first update. After the last of them come all the other updates."""
        loss: torch.Tensor = super().training_step(model, inputs, num_items_in_batch)
        if self._turn == 0:
            for update in range(1, self._updates):
                self._apply_gradient(model)
                self._update = update
                self._gather_gradient(model, inputs, num_items_in_batch)
            self._update = 0
        return loss

    def _apply_gradient(self, model: Any) -> None:
        """As the Trainer does, but the learning rate stays that of the step."""
        if self.args.max_grad_norm > 0:
            self._clip_grad_norm(model)
        self.optimizer.step()
        model.zero_grad()

    def _gather_gradient(self, model: Any, inputs: Any, num_items_in_batch: Any) -> None:
        state, passes = self.accelerator.gradient_state, self.args.steps_per_generation
        for turn in range(passes):
            is_last = turn == passes - 1
            state._set_sync_gradients(is_last)
            shares_gradient = is_last or state.plugin_kwargs.get("sync_each_batch")
            with nullcontext() if shares_gradient else self.accelerator.no_sync(model):
                super().training_step(model, inputs, num_items_in_batch)
