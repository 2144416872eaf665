"""Float32 linear layers on an x86 CPU, through oneDNN.

PyTorch gives these to MKL, which on AMD's processors runs at half of oneDNN's speed. It includes both.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_SMALLEST_WEIGHT = 2**16
"""With fewer numbers than this, a call to oneDNN costs more than it saves."""
_MOST_REORDERED_BYTES = 2**31
_USUAL_ROWS = 64


def has_onednn() -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]


class Product:
    """One linear layer's forward pass, without gradients."""

    def __init__(self, layer: torch.nn.Linear, *, reorder: bool) -> None:
        self._layer, self._weight = layer, layer.weight.detach()
        if reorder:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled("cpu"):
            return torch.nn.functional.linear(inputs, self._layer.weight, self._layer.bias)
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self._weight, self._layer.bias, "none", [], ""
        )
        return outputs


def _suits_onednn(layer: torch.nn.Linear) -> bool:
    weight = layer.weight
    is_plain = type(layer) is torch.nn.Linear and "forward" not in vars(layer)
    return is_plain and weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _SMALLEST_WEIGHT


class Products:
    """Faster forward passes for a model's linear layers, good until its weights change."""

    def __init__(self, model: torch.nn.Module) -> None:
        linear = [module for module in model.modules() if isinstance(module, torch.nn.Linear)]
        layers = [layer for layer in linear if _suits_onednn(layer)] if has_onednn() else []
        # A copy in oneDNN's own order is faster for a few rows, but takes as much memory again.
        reorder = sum(layer.weight.nbytes for layer in layers) <= _MOST_REORDERED_BYTES
        self._products = {layer: Product(layer, reorder=reorder) for layer in layers}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for layer, product in self._products.items():
            vars(layer)["forward"] = product
        try:
            yield
        finally:
            for layer in self._products:
                del vars(layer)["forward"]
