"""`jitmem doctor`: all that would stop a run, found at once and not one at a time."""

import platform
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import jitmem
from jitmem.cli.tables import say
from jitmem.config import Config, ModelSettings, build, explicit
from jitmem.errors import InputError, JitmemError
from jitmem.hooks import HasRequirements, offers
from jitmem.models.counting import counted
from jitmem.models.defaults import with_model_defaults
from jitmem.models.providers import is_hosted
from jitmem.models.roles import RoleModels
from jitmem.runs.resolve import resolve
from jitmem.runs.resources import Resources, close
from jitmem.runs.setup import ROLES, PassedObjects, Setup
from jitmem.support.aio import run_sync
from jitmem.support.extras import EXTRAS, install_command
from jitmem.types import ChatModel, Reply, Request, Role

_SECONDS_TO_WAIT = 5


class _Unasked:
    """Stands in for a model while the settings are checked, so that none is loaded or called."""

    async def complete(self, request: Request) -> Reply:
        raise InputError("The settings are checked without their models.")


class Doctor:
    """Runs each check, prints a line for it, and counts the problems."""

    def __init__(self, config: Config) -> None:
        self._config, self._chosen = config, explicit(config)
        self.problems = 0

    def _line(self, status: str, what: str, detail: str) -> None:
        say(f"{status:<8}{what}: " + detail.replace("\n", "\n" + " " * 8))

    @contextmanager
    def _checking(self, what: str, *, needed: bool = True) -> Iterator[list[str]]:
        """Around one check, which adds to the list what its line should say if it passes."""
        details: list[str] = []
        try:
            yield details
        except (JitmemError, OSError) as error:
            if needed:
                self.problems += 1
            self._line("PROBLEM" if needed else "absent", what, str(error))
        else:
            self._line("ok", what, " ".join(details))

    def check_extras(self) -> None:
        self._line("ok", "jitmem", f"{jitmem.__version__}, on Python {platform.python_version()}.")
        for extra, modules in EXTRAS.items():
            with self._checking(f"the {extra} extra", needed=False) as details:
                if not all(map(find_spec, modules)):
                    raise InputError(f"If you need it, {install_command(extra)}")
                details.append("installed.")

    def check_data(self, resources: Resources) -> bool:
        """Whether the chosen benchmark can be played."""
        playable = False
        for name in dict.fromkeys([self._config.env.name, *jitmem.envs._BENCHMARKS]):
            is_chosen = name == self._config.env.name
            config = self._config if is_chosen else build(Config, {"env": {"name": name}})
            needed, benchmark = is_chosen and bool(self._chosen), None
            with self._checking(f"{name} data", needed=needed) as details:
                benchmark = resources.benchmark(config)
                env = resolve(config, "train" if config.train.bank else "eval", benchmark).env
                count = len(benchmark.tasks(env.split or ""))
                details.append(f"{count} tasks in {env.split}, from {env.data or 'its package'}.")
                details += benchmark.profile(env.split or "").notes
                playable |= is_chosen
            if offers(benchmark, HasRequirements):
                for what, check in benchmark.requirements().items():
                    with self._checking(f"{name} {what}", needed=needed) as details:
                        details.append(check())
        return playable

    def check_settings(self, resources: Resources) -> None:
        with self._checking("prompts, bank and method") as details, tempfile.TemporaryDirectory() as scratch:
            config = self._config.model_copy(deep=True)
            config.out, config.memory.init = Path(scratch), config.train.bank or config.memory.init
            models: dict[Role, ChatModel] = {role: _Unasked() for role in _language_models(config)}
            if config.train.bank:
                models.setdefault("curator", _Unasked())
            setup = Setup(config, "eval", PassedObjects(models=models), resources)
            close(setup.method(setup.out, 0))
            resources.wallet.allowance.check(setup.settings_in_use())
            details.append(f"{config.memory.method}.")
            if setup.pool:
                details.append(f"The starting bank holds {len(setup.pool.experiences)} episodes.")

    async def check_models(self, resources: Resources, *, playable: bool) -> None:
        config = self._config
        if playable:
            config = resolve(config, "eval", resources.benchmark(config))
        else:
            config = build(Config, with_model_defaults(self._chosen, "eval"))
        roles = {
            role: settings for role, settings in _language_models(config).items() if role in self._chosen
        }
        if not roles:
            self._line("absent", "models", "none is set. To try one, add executor.model=PROVIDER:NAME.")
        for role, settings in roles.items():
            with self._checking(f"{role} {settings.model}") as details:
                details += await _call(role, settings)


def _language_models(config: Config) -> dict[Role, ModelSettings]:
    """The roles that have a model, and not a script."""
    roles: dict[Role, ModelSettings] = {role: getattr(config, role) for role in ROLES}
    return {role: settings for role, settings in roles.items() if settings.provider not in ("", "scripted")}


async def _call(role: Role, settings: ModelSettings) -> list[str]:
    models, started = RoleModels({role: settings}), time.monotonic()
    settings.retries, settings.max_wait = min(settings.retries, 1), _SECONDS_TO_WAIT
    try:
        models[role]  # Only the models that were asked for are checked.
        with counted() as usage:
            await models.check()
    finally:
        await models.aclose()
    details = [f"answered in {time.monotonic() - started:.1f} s."]
    if usage[role].input_tokens is None:
        details.append("It sent no token counts, so costs will be unknown.")
    elif is_hosted(settings.provider) and settings.prices is None:
        details.append(f"For dollars, set {role}.prices.input and {role}.prices.output.")
    return details


def run_doctor(config: Config) -> None:
    doctor = Doctor(config)
    doctor.check_extras()
    with closing(Resources(config)) as resources:
        playable = doctor.check_data(resources)
        if playable and config.executor.model:
            doctor.check_settings(resources)
        run_sync(doctor.check_models(resources, playable=playable))
    if doctor.problems:
        raise InputError(f"Problems found: {doctor.problems}. Each line above says how to fix its own.")
    say("No problems found.")
