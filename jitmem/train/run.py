"""One training run, from the pool to the finished curator."""

import gc
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import peft
import torch

from jitmem.config import Config
from jitmem.errors import FatalModelError, InputError, JitmemError, Outage
from jitmem.models.card import TRAINED_MODEL
from jitmem.models.counting import add_usage
from jitmem.models.local.weights import Weights
from jitmem.models.spending import Allowance
from jitmem.runs.lifecycle import Lifecycle
from jitmem.runs.results import Result
from jitmem.runs.rollouts import discard_after
from jitmem.runs.setup import PassedObjects, Setup
from jitmem.support.aio import LoopThread
from jitmem.support.processes import world_size
from jitmem.support.terminal import log, progress
from jitmem.train import preflight
from jitmem.train.checkpoints import Checkpoints, latest_checkpoint, repair, step_of
from jitmem.train.context import TrainingContext
from jitmem.train.export import Exporter, merged, remove_empty_exports
from jitmem.train.extension import announce_change, check_steps, is_finished
from jitmem.train.hub import Hub
from jitmem.train.methods import trainable_method
from jitmem.train.metrics import Metrics
from jitmem.train.monitor import Monitor
from jitmem.train.ranks import on_first, rank, together
from jitmem.train.recipe import check_settings, grpo_config
from jitmem.train.reward import executor_key
from jitmem.train.stopping import OverBudget, Stop, Stopped
from jitmem.train.stopwatch import Stopwatch
from jitmem.train.summary import TrainingSummary
from jitmem.train.trl.trainer import CuratorTrainer
from jitmem.train.unrecorded import UnrecordedCalls
from jitmem.train.variants import variant_warnings
from jitmem.train.warm_start.teacher import BankAlone
from jitmem.train.warm_start.training import demonstrations, warm_start
from jitmem.types import Usage


def train(config: Config, passed: PassedObjects, stop: Stop) -> Result:
    bank = config.train.bank or config.memory.init
    plays_tasks = config.train.steps or config.train.mix or passed.benchmark
    if bank and config.teacher.model and not plays_tasks:
        alone = BankAlone(bank)
        passed = replace(passed, benchmark=alone, models={**(passed.models or {}), "executor": alone})
    with ExitStack() as stack:
        # cuDNN's attention would build a graph for each new shape, and no two of our rows have the same.
        was_enabled = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
        stack.callback(torch.backends.cuda.enable_cudnn_sdp, was_enabled)
        torch.backends.cuda.enable_cudnn_sdp(False)
        setup = Setup(config, "train", passed)
        loop_thread = LoopThread()
        stack.callback(loop_thread.close, setup.aclose)
        return Training(setup, loop_thread, stack, stop).run()


class Training:
    """One command's work on a training run. Making it checks the settings, and `run` does the rest."""

    def __init__(self, setup: Setup, loop_thread: LoopThread, stack: ExitStack, stop: Stop) -> None:
        self._setup, self._loop_thread, self._stack, self._stop = setup, loop_thread, stack, stop
        self._config, self._settings, self._out = setup.config, setup.config.train, setup.out
        self._checkpoints, self._start = setup.out / "checkpoints", setup.out / "start"
        method_class = trainable_method(setup.config)
        check_settings(setup.config, world_size())
        method_class.check(setup.config, taught="teacher" in setup.models)
        self._method = method = method_class(setup, loop_thread, stack)
        self._hub: Hub | None = None
        self._unrecorded = UnrecordedCalls(loop_thread)
        stop.before_abandoning = self._unrecorded.drain
        setup.models.get("teacher")  # Built now, so that it is checked, and part of the run's identity.
        self._prices = {str(role): settings for role, settings in setup.settings.items()}
        self._allowance = Allowance.of(setup.config)
        for name, part in method.setups.items():
            self._prices[executor_key(name)] = part.config.executor
            self._allowance.check(part.settings_in_use())
        self._weights = method.curator.engine.weights
        self._arguments = grpo_config(
            setup.config,
            self._checkpoints,
            self._weights.config(),
            method.prompt_tokens,
            method.curator.output_limit,
            method.turns,
        )

    def run(self) -> Result:
        setups = self._method.setups
        lifecycle = Lifecycle(self._setup, {name: part for name, part in setups.items() if name}, on_first)
        shape = self._weights.config()
        on_first(self._warn_of_idle_settings)
        if lifecycle.resuming:
            on_first(partial(check_steps, self._out, self._settings))
            on_first(partial(announce_change, self._out, self._settings))
        else:
            together(partial(preflight.check_memory, self._config, shape, world_size()))
        on_first(partial(preflight.check_disk, self._config, shape))
        checks: dict[str, Usage] = {}
        if not lifecycle.resuming:
            with lifecycle.checking(unless=(Stopped,)):
                checks = self._check_models()
        self._stack.enter_context(lifecycle.claimed())
        lifecycle.begin()
        on_first(partial(repair, self._out))
        on_first(partial(remove_empty_exports, self._out))

        self._metrics = Metrics(self._out / "metrics.jsonl", self._unrecorded, writes=rank() == 0)
        self._exporter = Exporter(list(setups.values()), self._weights, self._metrics)
        self._summary = TrainingSummary(self._out, self._settings, self._metrics, self._prices)
        problem: JitmemError | None = None
        try:
            if on_first(partial(is_finished, self._out, self._settings)):
                self._rewind(self._settings.steps)  # An extension may have been killed, and given up.
            else:
                self._rewind(step_of(latest_checkpoint(self._checkpoints)))
                with self._unrecorded.listening():
                    self._metrics.add("overhead", 0, self._check_models() if lifecycle.resuming else checks)
                    on_first(self._open_hub)
                    self._train()
            on_first(self._publish)
        except (Outage, FatalModelError) as error:
            problem = error
            self._record_abandoned(add_usage(*together(self._unrecorded.take_all)))
        finally:  # After a crash, the other ranks cannot be asked for theirs.
            self._record_abandoned(self._unrecorded.take_all())

        episodes_each = self._method.turns or self._settings.episodes_per_payload
        notes = [note for part in setups.values() for note in part.notes()]
        summary = on_first(partial(self._summary.contents, episodes_each, notes, problem))
        if rank() > 0:
            summary["rank"] = rank()
        return lifecycle.end(summary, self._summary.overhead())

    def _rewind(self, step: int) -> None:
        """Forget the steps after this one, whose weights were not saved."""
        self._metrics.rewind(step)
        on_first(partial(discard_after, self._out, step))

    def _warn_of_idle_settings(self) -> None:
        for warning in variant_warnings(self._settings):
            log.warning("%s", warning)

    def _check_models(self) -> dict[str, Usage]:
        """What the checks of all the ranks used."""

        def check() -> dict[str, Usage]:
            asks_teacher = rank() == 0 and not self._start.exists()
            checking = preflight.check_models(self._method, asks_teacher=asks_teacher, is_first=rank() == 0)
            return self._stop.wait(self._loop_thread.start(checking))

        return add_usage(*together(check))

    def _train(self) -> None:
        self._check_budget()
        if training_sets := self._method.training_sets:
            on_first(lambda: self._stop.wait(self._loop_thread.start(self._fill_banks())))
            if self._settings.steps:
                on_first(partial(preflight.check_sizes, training_sets, self._arguments))
        start = self._starting_weights()
        if self._settings.steps:
            self._grpo(start)
        else:
            self._exporter.save_merged(TRAINED_MODEL, start)

    def _check_budget(self) -> None:
        if self._allowance and (reason := on_first(lambda: self._allowance.used_up_by(self._summary.cost()))):
            raise OverBudget(reason)

    async def _fill_banks(self) -> None:
        with self._metrics.counting("bank", 0, self._settings.seed, "bank"):
            for training_set in self._method.training_sets:
                await training_set.fill_bank()

    def _starting_weights(self) -> Weights:
        """TRL loads the reference model by path, so a warm start or an adapter has to become a folder."""
        if not self._settings.warm_start_examples and self._weights.base is None:
            return self._weights
        if not on_first(self._start.exists):
            if self._settings.warm_start_examples:
                self._warm_start()
                gc.collect()
                torch.cuda.empty_cache()
            else:
                self._exporter.save_merged(self._start.name, self._weights)
        return Weights.find(str(self._start))

    def _warm_start(self) -> None:
        try:
            rows = on_first(
                partial(demonstrations, self._method.training_sets, self._loop_thread, self._stop)
            )
        finally:
            self._unrecorded.take()  # The teacher's journal holds these.
        folder, model = self._out / "warm_start", merged(self._weights)
        trainer = warm_start(self._config, model, rows, folder, self._exporter.card(), self._stop)
        self._exporter.save(self._start.name, 0, trainer.save_model)
        on_first(partial(shutil.rmtree, folder, ignore_errors=True))

    def _grpo(self, start: Weights) -> None:
        settings, checkpoints = self._settings, self._grpo_checkpoints()
        context = TrainingContext(settings, self._loop_thread, self._stop, self._metrics, Stopwatch())
        trainer = self._trainer(context, start)
        self._stack.callback(trainer.close)
        if latest := checkpoints.latest():
            self._method.steps.load(latest)
        with progress("GRPO", settings.steps, step_of(latest), hidden=rank() > 0) as bar:
            monitor = Monitor(
                trainer, self._method, context, self._exporter, self._summary, bar, self._check_budget
            )
            try:
                trainer.train_with(checkpoints, monitor)
            except JitmemError:
                self._method.steps.abandon(context)
                if trainer.state.global_step > step_of(checkpoints.latest()):
                    trainer.save_checkpoint()
                raise
            except torch.OutOfMemoryError:
                raise InputError(f"The GPU ran out of memory. {preflight.MEMORY_ADVICE}") from None
        self._exporter.renew_card_of_best()
        if settings.lora_rank:
            self._exporter.merge_best(start)
            self._exporter.save_with_adapter(TRAINED_MODEL, settings.steps, trainer.save_model, start)
        else:
            self._exporter.save(TRAINED_MODEL, settings.steps, trainer.save_model)

    def _grpo_checkpoints(self) -> Checkpoints:
        settings = self._settings
        # A half-built bank must be finished by the weights that began it.
        steps = {settings.steps, *settings.refresh_bank_at}
        if settings.save_every:
            steps.update(range(0, settings.steps, settings.save_every))
        publish = self._hub.push_checkpoint if self._hub else None
        return Checkpoints(
            self._checkpoints, settings, self._exporter.card, steps, publish, self._method.steps.save
        )

    def _trainer(self, context: TrainingContext, start: Weights) -> CuratorTrainer:
        lora = None
        if size := self._settings.lora_rank:
            lora = peft.LoraConfig(
                r=size, lora_alpha=2 * size, target_modules="all-linear", task_type="CAUSAL_LM"
            )
        try:
            return CuratorTrainer(
                partial(self._method.steps.step, context),
                context.stopwatch,
                lagging=self._settings.lag > 0,
                silence_floor=self._settings.silence_floor if self._config.memory.abstain else None,
                model=start.source,
                args=self._arguments,
                processing_class=start.tokenizer(),
                peft_config=lora,
            )
        except (ValueError, ImportError) as error:
            raise InputError(f"TRL could not start: {error}") from error

    def _record_abandoned(self, usage: dict[str, Usage]) -> None:
        if usage:
            self._metrics.add("overhead", 0, usage)

    def _open_hub(self) -> None:
        if self._settings.trl.get("push_to_hub") and self._hub is None:
            self._hub = Hub(self._settings.trl)

    def _publish(self) -> None:
        """Also for a run that had finished before, whose upload may have failed."""
        self._open_hub()
        if self._hub:
            self._hub.push_model(self._out / TRAINED_MODEL)
