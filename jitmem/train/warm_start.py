"""The supervised warm start: given a task and other tasks' memories, write that task's own trajectory.

A tiny curator does not know what a useful briefing looks like, and GRPO alone rarely finds out.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from jitmem.eval.setup import Setup
from jitmem.memory.retrieving import JitMem
from jitmem.models.local import LocalModel
from jitmem.prompts import Recollection
from jitmem.support.hashing import digest
from jitmem.support.terminal import Bar, progress
from jitmem.train.checkpoints import Seal, latest_checkpoint, step_of
from jitmem.train.recipe import hardware, world_size
from jitmem.types import Experience

_EXAMPLES_IN_A_STEP = 4
_STEPS_BETWEEN_CHECKPOINTS = 20
_NO_LOSS = -100


def demonstrations(
    setup: Setup, method: JitMem, curator: LocalModel, experiences: Sequence[Experience]
) -> list[dict[str, list[int]]]:
    settings = setup.config.train
    successes = [it.trajectory for it in experiences if it.verdict.success]
    successes.sort(key=lambda it: digest(settings.seed, "warm start", it.task.key))
    rows = []
    for trajectory in successes[: settings.warm_start_examples]:
        prompt = curator.encode(method.prompt(trajectory.task)[0])
        # No curator can know what the new task's opening will show.
        text = setup.prompts.text("trajectory.j2", memory=replace(Recollection.of(trajectory), opening=""))
        target = curator.encode_text(text + curator.engine.tokenizer.eos_token)[: curator.output_limit]
        rows.append({"input_ids": prompt + target, "labels": [_NO_LOSS] * len(prompt) + target})
    return rows


class _Progress(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, bar: Bar) -> None:
        self._bar = bar

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs:
            self._bar.advance(note=f"loss {logs['loss']:.3f}")


def warm_start(
    setup: Setup, model: Any, rows: list[dict[str, list[int]]], checkpoints: Path, ranks: Any
) -> None:
    """One pass over the rows. It trains all of `model`'s weights, in place."""
    accumulation = max(_EXAMPLES_IN_A_STEP // world_size(), 1)
    arguments = transformers.TrainingArguments(
        **hardware(setup.config),
        output_dir=str(checkpoints),
        seed=setup.config.train.seed,
        num_train_epochs=1,
        learning_rate=setup.config.train.warm_start_learning_rate,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=accumulation,
        logging_steps=1,
        save_steps=_STEPS_BETWEEN_CHECKPOINTS,
    )
    checkpoint, steps = latest_checkpoint(checkpoints), -(-len(rows) // (accumulation * world_size()))
    with progress("warm start", steps, step_of(checkpoint), hidden=not ranks.is_main_process) as bar:
        callbacks = [_Progress(bar), Seal(lambda _: setup.card(), ranks.wait_for_everyone)]
        trainer = transformers.Trainer(model=model, args=arguments, train_dataset=rows, callbacks=callbacks)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
