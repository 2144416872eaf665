"""Watching GRPO: logging each step, validating, warning, and stopping in time."""

import re
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from jitmem.config import flatten
from jitmem.support.terminal import Bar, log
from jitmem.train.context import TrainingContext
from jitmem.train.export import Exporter
from jitmem.train.metrics import describe_mix, describe_rewarded, tied_share, usage_of
from jitmem.train.protocols import TrainableMethod
from jitmem.train.ranks import rank, together
from jitmem.train.refresh import refresh_banks
from jitmem.train.rollouts import keep_step, keep_validation
from jitmem.train.summary import TrainingSummary
from jitmem.train.trl.trainer import CuratorTrainer

_FROM_TRL = ("loss", "kl", "entropy", "sampler_gap", "clipped", "truncated", "grad_norm", "learning_rate")


class Monitor(TrainerCallback):  # type: ignore[misc]
    """Does what happens between the steps of GRPO, as the trainer calls it."""

    def __init__(
        self,
        trainer: CuratorTrainer,
        method: TrainableMethod,
        context: TrainingContext,
        exporter: Exporter,
        summary: TrainingSummary,
        bar: Bar,
        check_budget: Callable[[], None],
    ) -> None:
        self._trainer, self._method, self._context = trainer, method, context
        self._exporter, self._summary, self._bar = exporter, summary, bar
        self._check_budget = check_budget
        self._settings, self._metrics = context.settings, context.metrics
        setup = method.setups[""]
        self._out = setup.out
        self._has_own_reward = self._settings.reward.adds_terms or setup.reward is not None
        self._warned: set[str] = set()
        self._beginnings: list[float] = []

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._validate_if_due(state.global_step)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._beginnings.append(time.monotonic())
        recent = self._beginnings[-self._settings.validate_every - 1 :]
        # There is no estimate before the first step, so every job gets somewhere.
        longest = max((end - start for start, end in pairwise(recent)), default=None)
        together(partial(self._context.stop.check, needing=longest))
        self._check_budget()
        step = state.global_step
        if step in self._settings.refresh_bank_at:
            refresh_banks(self._context, self._method.training_sets, step, self._trainer, self._bar)
            self._beginnings = [time.monotonic()]
        self._context.stopwatch.lap("between_steps")

    def on_substep_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        together(self._context.stop.check)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" not in logs:
            return
        self._context.stopwatch.lap("update")
        rollouts = self._trainer.current_step.rollouts()
        if rank() == 0:  # Before the row of metrics.jsonl, so that no row is without its rollouts.
            advantages = self._trainer.current_advantages
            keep_step(self._out, state.global_step, rollouts, advantages, self._settings.group_size)
        ours = describe_rewarded(rollouts) | describe_mix(rollouts, self._settings)
        ours["tied_groups"] = tied_share(rollouts, self._settings.group_size)
        ours["lag"] = self._trainer.current_step.lag
        ours.setdefault("payload_tokens", logs["completions/mean_length"])
        ours["seconds"] = self._context.stopwatch.take()
        from_trl = {name: logs.get(name) for name in _FROM_TRL}
        self._metrics.add("step", state.global_step, usage_of(rollouts), **ours, **from_trl)
        self._report("", ours | {"reward": None})  # TRL has reported the reward.
        if state.is_world_process_zero:
            self._warn()
        self._bar.advance(note=f"reward {ours['reward']:.2f}, tied groups {ours['tied_groups']:.0%}")
        self._validate_if_due(state.global_step)

    def _report(self, prefix: str, figures: dict[str, Any]) -> None:
        flat = flatten(figures, prefix).items()
        self._trainer.report({name: value for name, value in flat if not isinstance(value, list | None)})

    def _warn(self) -> None:
        for warning in self._summary.warnings():
            kind = re.sub(r"[\d,.]+", "", warning)  # Its counts grow with every step.
            if kind not in self._warned:
                self._warned.add(kind)
                log.warning("%s", warning)

    def _validate_if_due(self, step: int) -> None:
        due = step % self._settings.validate_every == 0 or step == self._settings.steps
        done = any(row["step"] == step for row in self._metrics.rows("validation"))
        if done or not due:
            return
        rollouts = self._method.validate(self._context, step, self._trainer)
        if not rollouts:
            return
        if rank() == 0:
            keep_validation(self._out, step, rollouts)
        figures = describe_rewarded(rollouts) | describe_mix(rollouts, self._settings)
        figures["payload_tokens"] = fmean(rollout.tokens for rollout in rollouts) / (self._method.turns or 1)
        standing = {"score": figures["score"]}
        if self._has_own_reward:
            standing["reward"] = figures["reward"]
        if step > 0:
            self._exporter.keep_if_best(self._trainer.save_model, step, standing)
        self._metrics.add("validation", step, usage_of(rollouts), **figures)
        self._report("eval_", figures)
        if rank() == 0:
            reward = f", for a reward of {figures['reward']:.3f}" if self._has_own_reward else ""
            log.info("Step %d: the held-out tasks score %.3f%s.", step, figures["score"], reward)
