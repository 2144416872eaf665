"""What a training run has done so far: its usage, its warnings, and its summary.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jitmem.config import ModelSettings, TrainSettings
from jitmem.errors import JitmemError
from jitmem.models.card import TRAINED_MODEL
from jitmem.models.counting import add_usage
from jitmem.models.served import served_model_warnings
from jitmem.models.spending import Cost, priced
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.runs.replies import share_warnings
from jitmem.train.export import ADAPTER, BEST, best_validation
from jitmem.train.metrics import Metrics
from jitmem.train.shares import total_shares
from jitmem.train.stopping import Stopped
from jitmem.train.warm_start.teacher import teacher_usage
from jitmem.types import Usage

_TIED_STEPS = 5
_TIED = (
    f"For {_TIED_STEPS} steps in a row, every group's rewards were tied, so the curator learnt nothing. "
    "If the briefings in rollouts/ have stopped varying, lower train.learning_rate. "
    "Otherwise the tasks are too easy or too hard for this executor: change them, or env.max_steps."
)
_STALE = (
    "At step {step}, the sampler's log-probabilities were {sampler_gap:.3f} a token from the trainer's. "
    "It is probably sampling from old or other weights, which biases the gradient. Check that vLLM "
    "serves curator.model and receives each update, and try without vllm_enable_sleep_mode."
)
_LARGEST_GAP = 0.1
_TOO_FAR_BEHIND = (
    "At step {step}, {clipped:.0%} of the tokens were clipped, and taught nothing: the curator had moved "
    "far from the one that wrote them. If that goes on, lower train.lag or train.learning_rate."
)
_MOST_CLIPPED = 0.25
_KINDS_OF_WORK = ("bank", "step", "validation")
_LOAD_THE_ADAPTER = (
    f"In 16 bits, as on a GPU, load {TRAINED_MODEL}/{ADAPTER}. "
    "The merged weights keep the adapter whole only in float32."
)


class TrainingSummary:
    """Reads a run's metrics and its teacher's journal. `models` has each role's settings, prices included."""

    def __init__(
        self, out: Path, settings: TrainSettings, metrics: Metrics, models: Mapping[str, ModelSettings]
    ) -> None:
        self._out, self._settings, self._metrics, self._models = out, settings, metrics, models

    def _usage(self) -> dict[str, Usage]:
        return add_usage(self._metrics.usage(*_KINDS_OF_WORK), teacher_usage(self._out))

    def _shares(self) -> dict[str, Any]:
        rows = [row for kind in _KINDS_OF_WORK for row in self._metrics.rows(kind)]
        return total_shares(rows, self._usage())

    def cost(self) -> Cost:
        """Of all the calls, those of checks and of abandoned steps too."""
        return Cost.of(add_usage(self._usage(), self._metrics.usage("overhead")), self._models)

    def warnings(self) -> list[str]:
        return [
            *_step_warnings(self._metrics.rows("step")),
            *share_warnings(self._shares()),
            *served_model_warnings(self._usage(), self._models),
        ]

    def overhead(self) -> Mapping[str, Any]:
        """What the checks and the abandoned steps cost."""
        return priced(self._metrics.usage("overhead"), self._models)

    def contents(
        self, episodes_each: int, notes: Sequence[str], problem: JitmemError | None
    ) -> dict[str, Any]:
        """Of summary.json. `episodes_each` is the number of episodes in one rollout."""
        steps, settings, model = self._metrics.rows("step"), self._settings, self._out / TRAINED_MODEL
        validations = [_validation(row) for row in self._metrics.rows("validation")]
        last = validations[-1] if validations else {}
        if (model / ADAPTER).exists():
            notes = [*notes, _LOAD_THE_ADAPTER]
        return {
            "format": RUN_FORMAT,
            "command": "train",
            "complete": model.exists() and problem is None,
            "stopped": _why_stopped(problem),
            "step": len(steps),
            "steps": settings.steps,
            "planned": settings.steps * settings.tasks_per_step * settings.group_size * episodes_each,
            "scored": sum(row["scored"] for row in steps),
            "errored": sum(row["errored"] for row in steps),
            "played": sum(row.get("played", row["scored"] + row["errored"]) for row in steps),
            "success_rate": last.get("success_rate"),
            "score": last.get("score"),
            "reward": last.get("reward"),
            # In the shape of an evaluation's, where `std` is over the seeds.
            "metrics": {name: {"mean": mean, "std": None} for name, mean in last.get("metrics", {}).items()},
            "validations": validations,
            BEST: best_validation(self._out),
            "seconds": self._metrics.seconds(),
            "usage": priced(self._usage(), self._models),
            "replies": self._shares(),
            "notes": list(dict.fromkeys(notes)),
            "warnings": self.warnings(),
            "errors": [str(problem)] if problem else [],
        }


def _validation(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of the first release has no `reward`. There it was the score, or one of SkillOS's `terms`."""
    terms = row.get("terms", {})
    return {
        **{name: row[name] for name in ("step", "scored", "errored", "success_rate", "score")},
        "reward": row.get("reward", terms.get("reward", row["score"])),
        "terms": terms,
        "metrics": row.get("metrics", {}),
    }


def _why_stopped(problem: JitmemError | None) -> str | None:
    if problem is None:
        return None
    return problem.reason if isinstance(problem, Stopped) else "errors"


def _step_warnings(steps: Sequence[dict[str, Any]]) -> list[str]:
    warnings = []
    tied = [row["tied_groups"] == 1 for row in steps]
    if any(all(tied[end - _TIED_STEPS : end]) for end in range(_TIED_STEPS, len(tied) + 1)):
        warnings.append(_TIED)
    measured = [row for row in steps if row["sampler_gap"] is not None and not row.get("lag")]
    if measured:
        # Before the first update both hold the same weights, so that gap is only rounding.
        limit = min(3 * measured[0]["sampler_gap"] + 0.01, _LARGEST_GAP)
        stale = [row for row in measured if row["sampler_gap"] > limit]
        if stale:
            warnings.append(_STALE.format(**stale[0]))
    if behind := [row for row in steps if row.get("lag") and (row["clipped"] or 0) > _MOST_CLIPPED]:
        warnings.append(_TOO_FAR_BEHIND.format(**behind[0]))
    return warnings
