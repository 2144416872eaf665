"""`jitmem launch`: the servers, the bank and the trainer's processes on one node. Slurm runs it on each."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from jitmem.config import Config, merge
from jitmem.config.scalars import settings_yaml
from jitmem.errors import InputError, Outage
from jitmem.launch.servers import ExecutorServers, on_gpus
from jitmem.models.local.weights import Weights, pick_device
from jitmem.runs.manifest import MANIFEST, RUN_FORMAT
from jitmem.runs.own_parts import check_own_parts
from jitmem.runs.pool import POOL_FILE
from jitmem.runs.resolve import load_benchmark
from jitmem.runs.results import EPISODES, SUMMARY
from jitmem.runs.tasks import chosen_tasks
from jitmem.support.files import read_versioned, write_text
from jitmem.support.processes import Child, end_all, free_ports, wait_for_all
from jitmem.support.terminal import log
from jitmem.train.extension import check_steps
from jitmem.train.methods import trainable_method
from jitmem.train.mix import all_configs, part_config
from jitmem.train.preflight import check_disk, check_driver, check_memory
from jitmem.train.recipe import check_settings
from jitmem.train.stopping import OutOfTime, Stop, Stopped

_SECONDS_TO_CHECKPOINT = 1800
_SECONDS_TO_FOLLOW = 20


def launch(config: Config) -> None:
    """It returns if training is complete, and raises otherwise."""
    stop = Stop(config.train.max_hours)
    with stop.on_sigterm():
        Launch(config, stop).run()


class Launch:
    """One node's part of a training run. Making it checks the settings, and `run` does the work."""

    def __init__(self, config: Config, stop: Stop) -> None:
        configs, self._stop = all_configs(config), stop
        self._config = config = configs[""]
        assert config.out
        self._out = config.out
        self._nodes = max(int(os.environ.get("SLURM_STEP_NUM_NODES", 1)), 1)
        self._node = int(os.environ.get("SLURM_NODEID", 0))
        self._logs = self._out / "logs" / f"node-{self._node}"
        self._check(configs)
        self._servers = ExecutorServers(config)
        if self._servers.urls:
            config.executor.base_url = ",".join(self._servers.urls)
        self._banks = self._missing_banks(configs) if trainable_method(config).needs_bank else {}

    def _missing_banks(self, configs: Mapping[str, Config]) -> dict[Path, Config]:
        config, beside = self._config, f"{self._out.resolve()}-bank"
        config.train.bank = config.train.bank or config.memory.init or Path(beside)
        for name, part in config.train.mix.items():
            if configs[name].env.name != config.env.name:
                part.bank = part.bank or Path(f"{beside}-{name}")
        # Whoever comes first with a bank collects it.
        users = [config, *(part_config(config, name) for name in config.train.mix)]
        banks = {_folder(user.train.bank): user for user in reversed(users) if not _is_ready(user.train.bank)}
        for folder in banks:
            if folder.resolve().is_relative_to(self._out.resolve()):
                raise InputError(f"The bank, {folder}, is inside this run's folder. Choose another out.")
        return banks

    def _check(self, configs: Mapping[str, Config]) -> None:
        """All that can be known before the servers start, and hours go into a bank."""
        config, launch = self._config, self._config.launch
        processes = self._nodes * len(launch.trainer_gpus)
        check_settings(config, processes)
        check_steps(self._out, config.train)
        trainable_method(config).check(config, taught=bool(config.teacher.model))
        if self._nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise InputError(
                "On several nodes, export MASTER_ADDR and MASTER_PORT, as train/slurm.sbatch does."
            )
        _check_gpus(config)
        for part in configs.values():
            chosen_tasks(load_benchmark(part).tasks(part.env.split or ""), part.env)
            check_own_parts(part, "train")
        curator = Weights.find(config.curator.name).config()
        check_memory(config, curator, processes)
        check_disk(config, curator)

    def run(self) -> None:
        self._logs.mkdir(parents=True, exist_ok=True)
        before = self._progress()
        try:
            with closing(self._servers):
                self._servers.start(self._logs, self._stop)
                for folder, config in self._banks.items():
                    self._collect(folder, config)
                self._train()
        except Stopped as stopped:
            if self._node:  # Failing here would make Slurm end the first node before it could requeue.
                return
            if isinstance(stopped, OutOfTime) and self._config.launch.requeue:
                self._requeue(moved_on=self._progress() != before)
            raise

    def _progress(self) -> object:
        """It differs from one call to the next if any work was saved between them."""
        files = [folder / EPISODES for folder in self._banks]
        for pattern in ("*/checkpoint-*/curator.json", "memory/*/bank.db", "teacher.db"):
            files += self._out.glob(pattern)
        return {path: path.stat().st_size for path in files if path.exists()}

    def _requeue(self, *, moved_on: bool) -> None:
        job = os.environ.get("SLURM_JOB_ID")
        if job and not moved_on:
            log.warning("Not requeueing, since this job saved no progress. Raise train.max_hours.")
        elif job:
            log.info("Requeueing job %s.", job)
            if subprocess.run(["scontrol", "requeue", job], check=False).returncode:
                log.warning("Slurm would not requeue the job. Submit it again to resume.")

    def _command(self, name: str, values: Mapping[str, Any]) -> list[str]:
        path = self._logs / f"{name}.yaml"
        write_text(path, settings_yaml(values))
        return [sys.executable, "-m", "jitmem", name, str(path)]

    def _collect(self, folder: Path, config: Config) -> None:
        if self._node:
            log.info("Waiting for the first node to collect %s.", folder)
            while not _is_ready(folder):
                self._stop.check(needing=0)
                time.sleep(1)
            return
        groups = {"env", "executor", "agent", "user", "prompts", "budget_usd", "budget_tokens"}
        values = config.model_dump(mode="json", include=groups)
        self._supervise([Child(self._command("collect", values | {"out": str(folder)}), _no_proxy(), None)])

    def _train(self) -> None:
        self._stop.check(needing=0)
        left = self._stop.seconds_left / 3600 if self._config.train.max_hours else None
        values = merge(self._config.model_dump(mode="json"), {"train": {"max_hours": left}})
        # The order of the mix decides the order of the tasks, and launched runs take it by name.
        values["train"]["mix"] = dict(sorted(values["train"]["mix"].items()))
        command, gpus = self._command("train", values), self._config.launch.trainer_gpus
        common, size = _no_proxy() | on_gpus(gpus), self._nodes * len(gpus)
        if self._nodes == 1:
            common |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_ports(1)[0])}
        children = []
        for local in range(len(gpus)):
            rank = self._node * len(gpus) + local
            place = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": local, "LOCAL_WORLD_SIZE": len(gpus)}
            environment = common | {name: str(value) for name, value in place.items()} if size > 1 else common
            children.append(Child(command, environment, self._logs / f"rank-{rank}.log" if rank else None))
        try:
            self._supervise(children)
        except Outage:
            if not self._stop.requested and _summary(self._out).get("stopped") == OutOfTime.reason:
                raise OutOfTime("The job's hours are used.") from None
            raise

    def _supervise(self, children: Sequence[Child]) -> None:
        patience = _SECONDS_TO_FOLLOW
        try:
            while all(child.status is None for child in children):
                self._stop.check(needing=0)
                self._servers.revive()
                time.sleep(0.2)
            first_failed = _failed(children)
            # After an orderly end, the others follow at once. After a crash, they would wait for ever.
            wait_for_all(children, _SECONDS_TO_FOLLOW if first_failed else _SECONDS_TO_CHECKPOINT)
        except (Stopped, KeyboardInterrupt):
            log.info("Stopping, once what is done has been saved.")
            patience = _SECONDS_TO_CHECKPOINT
            raise
        finally:
            end_all(children, patience)
        if failed := first_failed or _failed(children):
            self._stop.check()
            if failed.status == 2:
                raise InputError(f"The run cannot go on with these settings. {failed.tail()}")
            detail = "" if failed.status == 3 else f" A process ended with {failed.status}. {failed.tail()}"
            raise Outage(f"The run is incomplete. Run the same command again to resume.{detail}")


def _failed(children: Sequence[Child]) -> Child | None:
    return next((child for child in children if child.status), None)


def _check_gpus(config: Config) -> None:
    check_driver(config)
    device = pick_device(config.curator.device).type
    if device == "cpu" and config.curator.device == "auto":
        log.warning("PyTorch %s finds no GPU, so the curator will train on the CPU.", torch.__version__)
    highest, there = max(config.launch.trainer_gpus + config.launch.executor_gpus), torch.cuda.device_count()
    if device == "cuda" and highest >= there:
        raise InputError(
            f"The launch settings use GPU {highest}, but this node has {there}, numbered from 0. "
            "Change launch.executor_gpus and launch.trainer_gpus."
        )


def _no_proxy() -> dict[str, str]:
    """Clusters often set a proxy, which cannot reach our servers."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


def _folder(bank: Path | None) -> Path:
    assert bank
    if bank.suffix == ".db" and bank.name != POOL_FILE:
        raise InputError(
            f"There is no bank {bank}. To have one collected, name a folder, or FOLDER/{POOL_FILE}."
        )
    return bank.parent if bank.name == POOL_FILE else bank


def _summary(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / SUMMARY, RUN_FORMAT) if (folder / SUMMARY).exists() else {}


def _is_ready(bank: Path | None) -> bool:
    """A collection that was cut short leaves a bank too, but that one is to be finished."""
    assert bank
    file = bank / POOL_FILE if bank.is_dir() else bank
    collected = file.name == POOL_FILE and (file.parent / MANIFEST).exists()
    return file.exists() and (not collected or bool(_summary(file.parent).get("complete")))
