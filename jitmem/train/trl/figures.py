"""The figures of a step's update, as means over all its tokens."""

from typing import Any

import torch

_NAMES = ("entropy", "sampler_gap", "kl", "clipped")


class StepFigures:
    """Means over all the ranks and all the micro-batches of a step. A figure with no values is NaN."""

    def __init__(self, accelerator: Any) -> None:
        self._accelerator = accelerator
        self._totals_and_counts = torch.zeros(2, len(_NAMES), device=accelerator.device)

    def add(self, name: str, values: torch.Tensor) -> None:
        """It leaves out NaN."""
        self._add(name, values.detach().nansum(), (~values.isnan()).sum())

    def add_mean(self, name: str, mean: float, count: torch.Tensor | int, *, among: torch.Tensor) -> None:
        """`count` values with this mean, among so many in all. The others are 0."""
        self._add(name, mean * count, among)

    def _add(self, name: str, total: torch.Tensor | float, count: torch.Tensor) -> None:
        self._totals_and_counts[0, _NAMES.index(name)] += total
        self._totals_and_counts[1, _NAMES.index(name)] += count

    def take(self) -> dict[str, float]:
        totals, counts = self._accelerator.reduce(self._totals_and_counts, "sum")
        means = dict(zip(_NAMES, (totals / counts).tolist(), strict=True))
        self._totals_and_counts.zero_()
        return means
