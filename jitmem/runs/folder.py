"""A run folder: one command at a time, and one set of settings for its whole life."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import filelock

from jitmem.config import Config
from jitmem.config.keys import without_keys
from jitmem.config.scalars import settings_yaml
from jitmem.errors import InputError
from jitmem.runs.changes import describe_changes
from jitmem.runs.identity import HELD_VALUES, SECRET_TRL, identity
from jitmem.runs.manifest import MANIFEST, RUN_FORMAT, read_manifest
from jitmem.runs.results import OVERHEAD
from jitmem.runs.setup import Setup
from jitmem.runs.upgrades import TEMPLATES, keep_templates
from jitmem.support.files import write_json, write_text

_OURS = (
    "config.yaml",
    "episodes.jsonl",
    "summary.json",
    "journal.db",
    "bank.db",
    "memory",
    "model",
    "best",
    "checkpoints",
)
_PACKAGES = ("jitmem", "aiohttp", "numpy", "torch", "transformers", "trl", "peft", "alfworld", "textworld")


def as_yaml(config: Config) -> str:
    """The settings as config.yaml holds them, with no key or token."""
    values = config.model_dump(mode="json", exclude={"train": {"trl": set(SECRET_TRL)}})
    for part in values["train"]["mix"].values():
        if "extra_body" in part["executor"]:
            part["executor"]["extra_body"] = without_keys(part["executor"]["extra_body"])
    return settings_yaml(values)


def is_part_of_a_run(path: Path) -> bool:
    ours = (*_OURS, MANIFEST, TEMPLATES, OVERHEAD, "metrics.jsonl", "cell.json")
    return path.name in ours and path.with_name(MANIFEST).exists()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


class RunFolder:
    """Refuses a folder that holds another run, and records what this one is."""

    def __init__(self, setup: Setup, mix: Mapping[str, Setup] | None = None) -> None:
        self.path: Path = setup.out
        self._setup, self._mix = setup, mix or {}
        self._identity = identity(setup, self._mix)
        setup.warn_of_outdated_templates()

    def exists(self) -> bool:
        """Whether this run has begun. A folder that holds any other run is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Set out to a folder.")
        saved = read_manifest(self.path)
        if saved is None:
            if found := [name for name in _OURS if (self.path / name).exists()]:
                raise InputError(
                    f"{self.path} holds {found[0]} but no {MANIFEST}, so it is not a run. Choose another out."
                )
            return False
        if saved.get("command") != self._setup.command:
            raise InputError(
                f"{self.path} holds a run of `jitmem {saved.get('command')}`. Choose another out."
            )
        if changes := describe_changes(saved, self._identity, self._setup, self._mix):
            raise InputError(
                f"{self.path} holds a run that differs from this one:\n{changes}\n"
                "Restore these to resume it, or choose another out."
            )
        return True

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder, and record the run in it: its templates, its manifest and its settings."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock", thread_local=False).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another command is using {self.path}. Wait for it, or choose another out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another out.") from None
        with lock:
            self.exists()  # Another command may have begun a run here meanwhile.
            setups = [self._setup, *self._mix.values()]
            keep_templates(
                self.path,
                {name: sources for setup in setups for name, sources in setup.prompts.bundled.items()},
            )
            self._write_manifest()
            write_text(self.path / "config.yaml", as_yaml(self._setup.config))
            try:
                yield
            finally:
                self._write_manifest()  # Only now is it known which values are logs and counters.

    def _write_manifest(self) -> None:
        saved = read_manifest(self.path)
        held = self._identity["hashes"][HELD_VALUES] | self._setup.held_values.hashes()
        about = saved or self._about()
        for path, value in about.get("hashes", {}).get(HELD_VALUES, {}).items():
            if value is None:
                held[path] = None
        manifest = about | self._identity | {"hashes": self._identity["hashes"] | {HELD_VALUES: held}}
        if manifest != saved:
            write_json(self.path / MANIFEST, manifest)

    def _about(self) -> dict[str, Any]:
        setup = self._setup
        return {
            "format": RUN_FORMAT,
            "command": setup.command,
            "versions": _versions(),
            "agent": setup.agent.name if setup.agent else None,
            "notes": setup.notes(),
            "benchmark": dict(setup.profile.details),
            "parameters_sent": setup.models.parameters_sent(),
        }
