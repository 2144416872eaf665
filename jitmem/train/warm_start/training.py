"""The supervised warm start: from a task and other tasks' memories, write what a teacher wrote.

With no teacher, write that task's own trajectory. A tiny curator does not know what a useful briefing
looks like, and GRPO alone rarely finds out.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from jitmem.config import Config
from jitmem.models.card import Card
from jitmem.prompts import Recollection
from jitmem.support.aio import LoopThread
from jitmem.support.hashing import digest
from jitmem.support.processes import world_size
from jitmem.support.terminal import Bar, progress
from jitmem.train.checkpoints import Checkpoints, latest_checkpoint, step_of
from jitmem.train.data import TrainingSet, take_turns
from jitmem.train.ranks import rank, together
from jitmem.train.recipe import hardware
from jitmem.train.stopping import Stop, Stopped
from jitmem.train.trl.saving import SavingTrainer
from jitmem.train.warm_start.teacher import ask_teacher
from jitmem.types import Message, Trajectory

Row = dict[str, list[int]]

_EXAMPLES_IN_A_STEP = 4
_NO_LOSS = -100


def _chosen(training_sets: Sequence[TrainingSet], *, taught: bool) -> list[tuple[TrainingSet, Trajectory]]:
    """Without a teacher the trajectory is the target, so it has to be a success."""
    settings, chosen = training_sets[0].setup.config.train, []
    shares = Counter(itertools.islice(take_turns(training_sets), settings.warm_start_examples))
    for training_set, count in shares.items():
        usable = [
            experience.trajectory
            for experience in training_set.experiences
            if taught or experience.verdict.success
        ]
        usable.sort(key=partial(_place_in_draw, settings.seed, training_set.name))
        chosen += [(training_set, trajectory) for trajectory in usable[:count]]
    return chosen


def _place_in_draw(seed: int, set_name: str, trajectory: Trajectory) -> str:
    return digest(seed, set_name, "warm start", trajectory.task.key)


def _prompt(training_set: TrainingSet, trajectory: Trajectory) -> tuple[Message, ...]:
    method, task = training_set.method(0), trajectory.task
    start = replace(trajectory, steps=()) if training_set.setup.config.memory.show_opening else None
    return method.curator.prompt(task, method.index.search(task, method.k), start)[0]


def _own_trajectory(training_set: TrainingSet, trajectory: Trajectory) -> str:
    # No curator can know what the new task's opening will show.
    memory = replace(Recollection.of(trajectory), opening="")
    return training_set.setup.prompts.text("trajectory.j2", memory=memory)


def demonstrations(training_sets: Sequence[TrainingSet], loop_thread: LoopThread, stop: Stop) -> list[Row]:
    setup, curator = training_sets[0].setup, training_sets[0].curator
    chosen = _chosen(training_sets, taught="teacher" in setup.models)
    prompts = [_prompt(training_set, trajectory) for training_set, trajectory in chosen]
    if "teacher" in setup.models:
        asking = ask_teacher(setup.models["teacher"], prompts, setup.out, setup.config.train.seed)
        texts = stop.wait(loop_thread.start(asking))
    else:
        texts = [_own_trajectory(training_set, trajectory) for training_set, trajectory in chosen]
    rows = []
    for messages, text in zip(prompts, texts, strict=True):
        if text:
            prompt = curator.encode(messages)
            target = curator.encode_text(text + curator.engine.tokenizer.eos_token)[: curator.output_limit]
            rows.append({"input_ids": prompt + target, "labels": [_NO_LOSS] * len(prompt) + target})
    return rows


class _Watch(transformers.TrainerCallback):  # type: ignore[misc]
    """Shows the progress, and ends the warm start at a checkpoint when the run has to stop."""

    def __init__(self, bar: Bar, stop: Stop) -> None:
        self._bar, self._stop = bar, stop
        self.stopped: Stopped | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        try:
            together(partial(self._stop.check, needing=0))
        except Stopped as stopped:
            self.stopped = stopped
            control.should_save = control.should_training_stop = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs:
            self._bar.advance(note=f"loss {logs['loss']:.3f}")


def warm_start(
    config: Config, model: Any, rows: list[Row], checkpoints: Path, card: Card, stop: Stop
) -> SavingTrainer:
    """One pass over the rows, on all of `model`'s weights. It returns the trainer, which can save them."""
    accumulation = max(_EXAMPLES_IN_A_STEP // world_size(), 1)
    arguments = transformers.TrainingArguments(
        **hardware(config),
        output_dir=str(checkpoints),
        seed=config.train.seed,
        num_train_epochs=1,
        learning_rate=config.train.warm_start_learning_rate,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=accumulation,
        logging_steps=1,
    )
    steps = math.ceil(len(rows) / (accumulation * world_size()))
    with progress("warm start", steps, step_of(latest_checkpoint(checkpoints)), hidden=rank() > 0) as bar:
        watch = _Watch(bar, stop)
        trainer = SavingTrainer(model=model, args=arguments, train_dataset=rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train_with(Checkpoints(checkpoints, config.train, lambda _: card), watch)
    if watch.stopped:
        raise watch.stopped
    return trainer
