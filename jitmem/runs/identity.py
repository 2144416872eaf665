"""All that can affect a run's results, so that a resume can refuse a change to any of it."""

from collections.abc import Mapping
from typing import Any

from jitmem.config import Config, flatten
from jitmem.config.marks import NotForTraining, OnlyForTraining, Operational, marked
from jitmem.hooks import HasOperationalOptions, offers
from jitmem.runs.fingerprints import fingerprint
from jitmem.runs.own_parts import file_hashes
from jitmem.runs.setup import ROLES, Setup
from jitmem.support.hashing import digest

HELD_VALUES = "held_values"
"""The group of hashes of what the user's functions hold, and of the files that settings name as code."""
SECRET_TRL = ("hub_token", "push_to_hub_token")
"""Keys of train.trl that reach no file."""

# The keys of train.trl are TRL's, and have no fields of ours to mark.
_OPERATIONAL_TRL_ENDINGS = (
    "url",
    "host",
    "port",
    "timeout",
    "report_to",
    "run_name",
    "memory_utilization",
    "sleep_mode",
    "push_to_hub",
    "hub_model_id",
    "hub_private_repo",
    *SECRET_TRL,
)


def identity(setup: Setup, mix: Mapping[str, Setup]) -> dict[str, Any]:
    """Call it once the methods have taken their models: a role that nothing uses does not count."""
    settings, hashes = _settings(setup), _hashes(setup)
    hashes["passed"] = {name: fingerprint(thing) for name, thing in setup.passed.objects().items()}
    hashes[HELD_VALUES] = setup.held_values.hashes() | file_hashes(setup.config, setup.command)
    for name, part in mix.items():
        prefix = f"train.mix.{name}"
        own = {key: value for key, value in _settings(part).items() if key.startswith(("env.", "executor."))}
        settings |= flatten({prefix: own | {"weight": setup.config.train.mix[name].weight}})
        hashes[prefix] = _hashes(part)
    return {"settings": settings, "hashes": hashes}


def _settings(setup: Setup) -> dict[str, Any]:
    unused = [role for role in ROLES if role != "executor" and role not in setup.models.in_use]
    return {
        key: value
        for key, value in flatten(setup.config.model_dump(mode="json")).items()
        if key.partition(".")[0] not in unused and not is_operational(key, setup)
    }


def _hashes(setup: Setup) -> dict[str, Any]:
    reranker = {"reranker": digest(setup.ranking)} if setup.ranking else {}
    environment = {"environment": setup.profile.environment} if setup.profile.environment else {}
    return {
        **reranker,
        **environment,
        "data": digest(setup.profile.data_hash, [(task.key, task.description) for task in setup.tasks]),
        "prompts": setup.prompts.hashes(),
        "weights": setup.models.weight_hashes(),
        "starting_bank": setup.pool.content_hash if setup.pool else None,
    }


def is_operational(key: str, setup: Setup) -> bool:
    """Whether a setting changes only how this run goes, and not what it finds."""
    if key.startswith("train.trl.") and key.split(".")[2].endswith(_OPERATIONAL_TRL_ENDINGS):
        return True
    unread = NotForTraining if setup.command == "train" else OnlyForTraining
    names = [*marked(Config, Operational), *marked(Config, unread)]
    if offers(setup.benchmark, HasOperationalOptions):
        names += [f"env.options.{name}" for name in setup.benchmark.operational_options]
    return any(key == name or key.startswith(f"{name}.") for name in names)
