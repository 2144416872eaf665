"""A model's forward pass over pieces of many sequences, laid end to end in one row with no padding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any

import torch
from transformers import AttentionInterface

from jitmem.models.local.attention import Extension, Piece
from jitmem.models.local.products import Products

_NAME = "jitmem_lanes"
ARCHITECTURES = (
    "cohere",
    "gemma",
    "glm4",
    "gpt_neox",
    "granite",
    "granitemoe",
    "llama",
    "mistral",
    "mixtral",
    "olmo",
    "olmo2",
    "olmoe",
    "phi",
    "phi3",
    "qwen2",
    "qwen2_moe",
    "qwen3",
    "qwen3_moe",
    "smollm3",
    "starcoder2",
)
"""Those in which tokens are known to meet only in plain attention. The tests check each."""


def can_pack(config: Any) -> bool:
    """Whether a model with this config gives the same logits in a packed row as alone."""
    if config.model_type not in ARCHITECTURES:
        return False
    # Some configs name each layer's kind, and others give one window for all the layers.
    kinds = set(getattr(config, "layer_types", None) or ())
    has_windows = kinds != {"full_attention"} if kinds else getattr(config, "sliding_window", None)
    # These two encode positions by the length of the longest sequence in the pass.
    return not has_windows and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    extensions: Sequence[Extension],
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    sizes = [extension.tokens for extension in extensions]
    # Under autocast, the position encoding leaves queries and keys in a wider type than values.
    parts = [torch.split(tensor[0].transpose(0, 1).to(value.dtype), sizes) for tensor in (query, key, value)]
    outputs = [
        extension.attend(module.layer_idx, queries, keys, values, scaling)
        for extension, queries, keys, values in zip(extensions, *parts, strict=True)
    ]
    return torch.cat(outputs)[None], None


AttentionInterface.register(_NAME, _attention)


class Passes:
    """Runs a model. Between passes the model is as it was, since a trainer may own it."""

    def __init__(self, model: Any) -> None:
        self._model, self._products = model, Products(model)
        self._config = model.config.get_text_config()
        self._options: dict[str, Any] = {}
        if getattr(self._config, "output_router_logits", False):
            # They are for a training loss, which would fail on a mask that covers cached tokens.
            self._options["output_router_logits"] = False

    def packed(self, pieces: Sequence[Piece]) -> torch.Tensor:
        """The logits that follow each piece. Pieces in the same `Lanes` must be next to each other."""
        device = self._model.device
        tokens = [token for piece in pieces for token in piece.tokens]
        positions = [piece.position + index for piece in pieces for index in range(len(piece.tokens))]
        ends = list(accumulate(len(piece.tokens) for piece in pieces))
        extensions = [Extension(list(group), device) for _, group in groupby(pieces, attrgetter("lanes"))]
        with self._products.in_use(), self._attending_in_lanes():
            output = self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                # Any 4-D mask stops transformers from building one. _attention ignores it.
                attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),
                use_cache=False,
                logits_to_keep=torch.tensor(ends, device=device) - 1,
                extensions=extensions,
                **self._options,
            )
        logits: torch.Tensor = output.logits[0].float().cpu()
        return logits

    def alone(self, tokens: list[int], cache: Any) -> tuple[torch.Tensor, Any]:
        """The logits that follow one sequence, by the model's own attention and cache."""
        inputs = torch.tensor([tokens], device=self._model.device)
        with self._products.in_use():
            output = self._model(
                input_ids=inputs, cache=cache, use_cache=True, logits_to_keep=1, **self._options
            )
        return output.logits[0, -1].float().cpu(), output.cache

    @contextmanager
    def _attending_in_lanes(self) -> Iterator[None]:
        usual = self._config._attn_implementation
        self._config._attn_implementation = _NAME
        try:
            yield
        finally:
            self._config._attn_implementation = usual
