"""Watching GRPO: logging each step, validating, and stopping when the rewards cannot be trusted."""

import threading
from collections.abc import Sequence
from typing import Any

from transformers import TrainerCallback

from jitmem.config import TrainSettings
from jitmem.errors import Outage
from jitmem.models.counting import add_usage
from jitmem.support.terminal import Bar, log
from jitmem.train.examples import Example
from jitmem.train.grpo import CuratorTrainer
from jitmem.train.metrics import Metrics, describe, tied_share
from jitmem.train.rollouts import Rollout

TIED_STEPS = 5
TIED_WARNING = (
    f"For {TIED_STEPS} steps in a row, every group's rewards were tied, so the curator learnt nothing. "
    "If the payloads in metrics.jsonl have stopped varying, lower train.learning_rate. "
    "Otherwise the tasks are too easy or too hard for this executor: change env.max_steps."
)
_FROM_TRL = ("loss", "kl", "entropy", "grad_norm", "learning_rate", "step_time")


class Monitor(TrainerCallback):  # type: ignore[misc]
    trainer: CuratorTrainer

    def __init__(
        self,
        settings: TrainSettings,
        metrics: Metrics,
        validation: Sequence[Example],
        bar: Bar,
        cancelled: threading.Event,
    ) -> None:
        self._settings, self._metrics, self._validation = settings, metrics, validation
        self._bar, self._cancelled = bar, cancelled
        self._rollouts: list[Rollout] = []

    def review(self, rollouts: list[Rollout]) -> None:
        self._rollouts = rollouts
        self._stop_on_errors(rollouts, self.trainer.state.global_step)

    def _stop_on_errors(self, rollouts: list[Rollout], step: int) -> None:
        errors = [it.error for it in rollouts if it.error]
        if len(errors) > self._settings.max_errors * len(rollouts):
            self._metrics.add("overhead", step, add_usage(*(it.usage for it in rollouts)))
            raise Outage(
                f"{len(errors)} of {len(rollouts)} episodes ended in errors, "
                f"more than train.max_errors allows. The first: {errors[0]}"
            )
        if errors and self.trainer.is_world_process_zero():
            log.warning(
                "%d episodes ended in errors, and are left out. The first: %s", len(errors), errors[0]
            )

    def validate_if_due(self, step: int) -> None:
        due = step % self._settings.validate_every == 0 or step == self._settings.steps
        if due and self._validation and all(row["step"] != step for row in self._metrics.rows("validation")):
            self._bar.advance(0, "validating")
            rollouts = self.trainer.validate(self._validation)
            self._stop_on_errors(rollouts, step)
            self._metrics.add(
                "validation", step, add_usage(*(it.usage for it in rollouts)), **describe(rollouts)
            )

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.validate_if_due(state.global_step)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._cancelled.is_set():
            raise Outage("Training was cancelled.")

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" not in logs:
            return
        rollouts, step = self._rollouts, state.global_step
        figures = describe(rollouts) | {name: logs.get(name) for name in _FROM_TRL}
        figures["tied_groups"] = tied_share(rollouts, self._settings.group_size)
        figures["payload_tokens"] = logs["completions/mean_length"]
        self._metrics.add("step", step, add_usage(*(it.usage for it in rollouts)), **figures)
        streaks = tied_streaks(self._metrics)
        if streaks[-1] == TIED_STEPS > max(streaks[:-1]) and state.is_world_process_zero:
            log.warning(TIED_WARNING)
        self._bar.advance(note=f"reward {figures['score']:.2f}, tied groups {figures['tied_groups']:.0%}")
        self.validate_if_due(step)


def tied_streaks(metrics: Metrics) -> list[int]:
    """For each step, how many steps up to it had nothing but tied groups."""
    streaks = [0]
    for row in metrics.rows("step"):
        streaks.append(streaks[-1] + 1 if row["tied_groups"] == 1 else 0)
    return streaks
