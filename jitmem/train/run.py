"""One training run, from the pool to the finished curator."""

import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from jitmem.config import Config
from jitmem.errors import FatalModelError, InputError, Outage
from jitmem.eval.folder import RUN_FORMAT, RunFolder
from jitmem.eval.pool import in_batches
from jitmem.eval.results import SUMMARY, Result, priced
from jitmem.eval.setup import Passed, Setup
from jitmem.memory.retrieving import JitMem
from jitmem.models.card import TRAINED_MODEL
from jitmem.models.counting import counted
from jitmem.models.local import LocalModel
from jitmem.models.weights import Weights
from jitmem.support.aio import Portal
from jitmem.support.files import write_json
from jitmem.support.terminal import progress
from jitmem.train.checkpoints import Seal, latest_checkpoint, remove_torn_checkpoints, staged, step_of
from jitmem.train.examples import Example, hold_out, make_example, schedule
from jitmem.train.grpo import CuratorTrainer
from jitmem.train.metrics import Metrics
from jitmem.train.monitor import TIED_STEPS, TIED_WARNING, Monitor, tied_streaks
from jitmem.train.recipe import check_settings, grpo_config
from jitmem.train.rollouts import Player
from jitmem.train.warm_start import demonstrations, warm_start
from jitmem.types import Role, Task, Usage


def train(config: Config, passed: Passed, cancelled: threading.Event) -> Result:
    with ExitStack() as stack:
        setup = Setup(config, "train", passed)
        portal = Portal()
        stack.callback(portal.close, setup.aclose)
        return Training(setup, portal, stack, cancelled).finish()


class Training:
    def __init__(self, setup: Setup, portal: Portal, stack: ExitStack, cancelled: threading.Event) -> None:
        check_settings(setup.config)
        self._setup, self._portal, self._stack, self._cancelled = setup, portal, stack, cancelled
        self._settings, self._out = setup.config.train, setup.out
        curator, method = (
            setup.models["curator"].model,
            setup.method(setup.out / "memory", self._settings.seed),
        )
        if not isinstance(curator, LocalModel):
            raise InputError("Training needs the weights, not a passed object. Set curator.model to hf:NAME.")
        assert isinstance(method, JitMem) and setup.pool
        self._curator, self._method = curator, method
        stack.callback(method.close)
        method.check(max(setup.tasks, key=lambda task: len(task.description or "")))

        self._training, self._validation = hold_out(setup.tasks, self._settings)
        held_out = {task.key for task in self._validation}
        self._experiences = [it for it in setup.pool.experiences if it.trajectory.task.key not in held_out]
        if not any(it.verdict.success for it in self._experiences):
            raise InputError(
                "train.bank holds no success outside the held-out tasks. "
                "Collect more, with a stronger executor or executor.model=scripted:expert."
            )
        self._checkpoints, self._start = setup.out / "checkpoints", setup.out / "start"
        self._arguments = grpo_config(
            setup.config, self._checkpoints, method.budget.tokens, curator.output_limit
        )
        self._ranks = self._arguments.distributed_state

    def finish(self) -> Result:
        main, folder = self._ranks.is_main_process, RunFolder(self._setup)
        resuming, errors = folder.exists(), []
        checks = {} if resuming else self._check_new_run()
        self._ranks.wait_for_everyone()
        if main:
            self._stack.enter_context(folder.claimed())
            remove_torn_checkpoints(self._checkpoints)
            remove_torn_checkpoints(self._out / "warm_start")
        self._ranks.wait_for_everyone()
        self._metrics = Metrics(self._out / "metrics.jsonl", writes=main)
        if not (self._out / TRAINED_MODEL).exists():
            self._metrics.rewind(step_of(latest_checkpoint(self._checkpoints)))
            try:
                self._metrics.add("overhead", 0, self._portal.run(self._check()) if resuming else checks)
                self._train()
            except (Outage, FatalModelError) as error:
                errors.append(str(error))
        summary = self._summary(errors)
        if main:
            write_json(
                self._out / "overhead.json", priced(self._metrics.usage("overhead"), self._setup.settings)
            )
            write_json(self._out / SUMMARY, summary)
        return Result(self._out, summary if main else {**summary, "rank": self._ranks.process_index})

    async def _check(self) -> dict[Role, Usage]:
        with counted() as usage:
            await self._setup.models.check(skip=("curator",))
        return usage

    def _check_new_run(self) -> dict[Role, Usage]:
        try:
            return self._portal.run(self._check())
        except Outage as error:
            raise InputError(str(error)) from None

    def _train(self) -> None:
        if self._ranks.is_main_process:
            self._portal.run(self._fill_bank())
        self._ranks.wait_for_everyone()
        start = self._starting_weights()
        if self._settings.steps:
            self._grpo(start)
        else:
            self._export(lambda folder: self._save(start.load(torch.float32), folder))

    async def _fill_bank(self) -> None:
        with counted(self._settings.seed, "bank") as usage:
            try:
                for batch_id, experiences in in_batches(self._experiences, 64):
                    await self._method.learn(batch_id, experiences)
            finally:
                if usage:
                    self._metrics.add("bank", 0, usage)

    def _starting_weights(self) -> Weights:
        """TRL loads the reference model by path, so a warm start or an adapter has to become a folder."""
        weights = self._curator.engine.weights
        if not self._settings.warm_start_examples and weights.base is None:
            return weights
        if not self._start.exists():
            model = _merged(weights.load(torch.float32))
            if self._settings.warm_start_examples:
                rows = demonstrations(self._setup, self._method, self._curator, self._experiences)
                warm_start(self._setup, model, rows, self._out / "warm_start", self._ranks)
            with staged(self._start, self._ranks) as folder:
                self._save(model, folder)
                if self._ranks.is_main_process:
                    self._setup.card().write(folder)
            if self._ranks.is_main_process:
                shutil.rmtree(self._out / "warm_start", ignore_errors=True)
        return Weights.find(str(self._start))

    def _examples(self, tasks: Sequence[Task]) -> dict[Task, Example]:
        examples, distinct = {}, dict.fromkeys(tasks)
        with progress("building prompts", len(distinct), hidden=not self._ranks.is_main_process) as bar:
            for task in distinct:
                examples[task] = self._portal.run(make_example(self._setup, self._method, task))
                bar.advance()
        return examples

    def _grpo(self, start: Weights) -> None:
        settings, checkpoint = self._settings, latest_checkpoint(self._checkpoints)
        tasks = schedule(self._training, settings)
        examples = self._examples([*tasks, *self._validation])
        rank = settings.lora_rank
        lora = rank and peft.LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        player = Player(self._setup.arena, self._curator, self._portal, settings.seed)
        with progress(
            "GRPO", settings.steps, step_of(checkpoint), hidden=not self._ranks.is_main_process
        ) as bar:
            monitor = Monitor(
                settings, self._metrics, [examples[it] for it in self._validation], bar, self._cancelled
            )
            try:
                trainer = monitor.trainer = CuratorTrainer(
                    [examples[task] for task in tasks],
                    player.play,
                    monitor.review,
                    model=start.source,
                    args=self._arguments,
                    processing_class=start.tokenizer(),
                    peft_config=lora,
                    callbacks=[monitor, Seal(self._setup.card, self._ranks.wait_for_everyone)],
                )
            except (ValueError, ImportError) as error:
                raise InputError(f"TRL could not start: {error}") from error
            trainer.remove_callback(transformers.PrinterCallback)
            try:
                trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
            except Outage:
                if trainer.state.global_step > step_of(latest_checkpoint(self._checkpoints)):
                    trainer.save_checkpoint()
                raise
        if rank and self._start.exists():
            # An adapter would point at this run's own folder, and break when that is moved.
            last = Weights(str(latest_checkpoint(self._checkpoints)), start)
            self._export(lambda folder: self._save(_merged(last.load(torch.float32)), folder))
        else:
            self._export(lambda folder: trainer.save_model(str(folder)))

    def _save(self, model: Any, folder: Path) -> None:
        if self._ranks.is_main_process:
            model.save_pretrained(folder)
            self._curator.engine.tokenizer.save_pretrained(folder)

    def _export(self, save: Callable[[Path], None]) -> None:
        with staged(self._out / TRAINED_MODEL, self._ranks) as folder:
            save(folder)
            if self._ranks.is_main_process:
                self._setup.card(self._settings.steps).write(folder)

    def _summary(self, errors: list[str]) -> dict[str, Any]:
        steps, settings = self._metrics.rows("step"), self._settings
        names = ("step", "scored", "errored", "success_rate", "score")
        validations = [{name: row[name] for name in names} for row in self._metrics.rows("validation")]
        return {
            "format": RUN_FORMAT,
            "command": "train",
            "complete": (self._out / TRAINED_MODEL).exists(),
            "step": len(steps),
            "steps": settings.steps,
            "planned": settings.steps * settings.tasks_per_step * settings.group_size,
            "scored": sum(row["scored"] for row in steps),
            "errored": sum(row["errored"] for row in steps),
            "success_rate": validations[-1]["success_rate"] if validations else None,
            "score": validations[-1]["score"] if validations else None,
            "validations": validations,
            "usage": priced(self._metrics.usage("bank", "step", "validation"), self._setup.settings),
            "notes": self._setup.notes(),
            "warnings": [TIED_WARNING] if max(tied_streaks(self._metrics)) >= TIED_STEPS else [],
            "errors": errors,
        }


def _merged(model: Any) -> Any:
    """In float32, where merging loses nothing that matters."""
    while isinstance(model, peft.PeftModel):
        model = model.merge_and_unload()
    return model.requires_grad_(True)
