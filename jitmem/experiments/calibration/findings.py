"""Saying what a calibration found, and writing it as settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jitmem.analysis.compare.tables import gain
from jitmem.config import Config, build, explicit
from jitmem.config.marks import ForWholeCommand, marked
from jitmem.config.scalars import settings_yaml
from jitmem.experiments.calibration.deciding import Loss, Recommendation, Trial
from jitmem.experiments.calibration.running import Calibration
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.runs.replies import share_warnings
from jitmem.support.files import write_json, write_text

SETTINGS_FILE = "calibrated.yaml"
_FOR_CALIBRATION_ONLY = ("calibrate", *marked(Config, ForWholeCommand))


def _evidence(loss: Loss) -> str:
    return f"{gain(loss.gap.mean, loss.gap.low, loss.gap.high)} points against {loss.rival}"


def _sentences(decision: Recommendation, config: Config) -> Iterator[str]:
    margin, choice = f"{config.calibrate.margin:g} points", decision.choice
    yield {
        "helps": "Memory helps this executor.",
        "does not help": f"Memory does not help this executor: it gains under {margin}.",
        "unknown": "The sample is too small to tell whether memory helps this executor.",
    }[decision.memory]
    evidence = f"on {len(decision.fresh[choice.name].scores)} fresh tasks, {_evidence(choice)}"
    if decision.shown:
        yield f"Choose {choice.name}, the cheapest finalist shown to lose under {margin}: {evidence}."
    else:
        yield f"The sample is too small to show that any setting loses under {margin}."
        yield f"{choice.name} is only the best guess: {evidence}."
    for loss in decision.undecided:
        yield f"{loss.name} is cheaper, but the sample is too small to tell if it will do: {_evidence(loss)}."
    open_questions = decision.undecided if decision.shown else [*decision.undecided, choice]
    if open_questions:
        needed = min((loss.tasks_needed for loss in open_questions if loss.tasks_needed), default=None)
        more = f" About {needed:,} might tell." if needed else ""
        yield f"Raise calibrate.margin, or calibrate.fresh_tasks if the split has more.{more}"


def _figures(trial: Trial | None) -> dict[str, float] | None:
    if trial is None:
        return None
    means = {"result": trial.scores.mean(), "cost": trial.costs.mean(), "payload_words": trial.words.mean()}
    return {"tasks": len(trial.scores)} | {name: float(value) for name, value in means.items()}


def _plain(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Only what was set, so that `jitmem eval` still fills in its own defaults."""
    config = build(Config, chosen)
    wanted = _without(explicit(config), _FOR_CALIBRATION_ONLY)
    wanted["env"] = _without(wanted.get("env", {}), ("limit", "per_kind"))
    return _pick(config.model_dump(mode="json"), {key: value for key, value in wanted.items() if value != {}})


def _without(values: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _pick(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The values under the keys that `wanted` has, at every depth."""
    return {
        key: _pick(values[key], inner) if isinstance(inner, Mapping) else values[key]
        for key, inner in wanted.items()
    }


def _share_notes(calibration: Calibration) -> list[str]:
    """A setting may have lost to refusals or empty briefings, and not on its merits."""
    warned = [
        (result.out, warnings)
        for result in calibration.results
        if (warnings := share_warnings(result.summary["replies"]))
    ]
    if not warned:
        return []
    folder, warnings = warned[0]
    notes = [
        f"{len(warned)} of {len(calibration.results)} runs warn of their replies, the first in {folder}."
    ]
    return notes + warnings


def write_findings(calibration: Calibration, decision: Recommendation, config: Config) -> dict[str, Any]:
    summaries = [result.summary for result in calibration.results]
    notes = [note for summary in summaries for note in summary["notes"]]
    if calibration.tries_only_raw:
        notes.append("curator.model is not set, so only raw trajectories were tried.")
    if any(used["input_tokens"] is None for summary in summaries for used in summary["usage"].values()):
        notes.append(
            "A server sent no token counts. Its calls count as free, and shorter payloads as cheaper."
        )
    if calibration.spoiled:
        notes.append(
            "A simulated user's reply was refused in some episodes. Their tasks, "
            f"{len(calibration.spoiled)} in all, are left out for every setting."
        )
    notes += _share_notes(calibration)
    findings: dict[str, Any] = {
        "format": RUN_FORMAT,
        "choice": decision.choice.name,
        "shown": decision.shown,
        "memory": decision.memory,
        "rival": decision.choice.rival,
        "against_rival": asdict(decision.choice.gap),
        "margin": config.calibrate.margin,
        "metric": config.calibrate.metric,
        "cost_unit": calibration.unit,
        "settings": {
            name: {
                "selection": _figures(decision.selection[name]),
                "fresh": _figures(decision.fresh.get(name)),
            }
            for name in calibration.candidates
        },
        "conclusion": list(_sentences(decision, config)),
        "notes": list(dict.fromkeys(notes)),
    }
    chosen = calibration.with_memory(calibration.candidates[decision.choice.name])
    comments = "".join(f"# {sentence}\n" for sentence in findings["conclusion"])
    settings = settings_yaml(_plain(chosen))
    write_text(calibration.out / SETTINGS_FILE, comments + settings)
    write_json(calibration.out / "calibration.json", findings)
    return findings
