"""Batched decoding: read the batch's prompts together, and then write its sequences together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from jitmem.models.local.attention import Lanes, Piece
from jitmem.models.local.passes import Passes, can_pack
from jitmem.models.local.prefixes import Prefix, PrefixCache
from jitmem.models.local.sampling import Generation

BATCH_TOKENS = 2**16
"""Padded prompt tokens in one batch, which bounds its key-value cache."""

_CPU_CACHE_BYTES = 2**31
_CPU_PASS_TOKENS = 512
"""Prompt tokens in one pass. With more, the activations no longer fit a processor's own cache."""
_GPU_PASS_TOKENS = 4096
_WORTH_A_PASS = 16
"""A prompt waits for another to be read, if it then has so many fewer tokens to read itself."""
_MOST_IN_A_LANE = 8


@dataclass
class _Prompt:
    """One prompt of a batch, and the sequences that follow it."""

    prefix: Prefix
    sequences: list[Generation]

    @property
    def unread(self) -> int:
        return len(self.prefix.tokens) - self.prefix.lanes.used


@dataclass
class _Row:
    """A sequence that is being written, and where its keys and values are."""

    sequence: Generation
    fresh: list[int]
    """The last tokens of its output, which the model has yet to read."""
    lanes: Lanes
    lane: int = field(default=0, init=False)
    owner: int = field(default=0, init=False)

    def piece(self) -> Piece:
        position = len(self.sequence.prompt) + len(self.sequence.output) - len(self.fresh)
        return Piece(self.lanes, self.fresh, position, self.owner, self.lane)


def bytes_per_token(config: Any, dtype: torch.dtype) -> int:
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * heads * width * dtype.itemsize)


class Decoder:
    """Writes a batch of sequences with one model, and reads each shared start of a prompt only once."""

    def __init__(self, model: Any, end_tokens: set[int]) -> None:
        self._passes, self._end_tokens = Passes(model), end_tokens
        config, device = model.config.get_text_config(), model.device
        self._can_pack = can_pack(config)
        self._on_cpu = device.type == "cpu"
        self._pass_tokens = _CPU_PASS_TOKENS if self._on_cpu else _GPU_PASS_TOKENS
        memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        capacity = memory // 10 or _CPU_CACHE_BYTES
        self.prefixes = PrefixCache(capacity, config.num_hidden_layers if self._can_pack else 0)
        self.room = BATCH_TOKENS
        """How many tokens' keys and values to have in play at once."""
        if self._can_pack:
            held = capacity // bytes_per_token(config, model.dtype)
            # A GPU loses more by a small batch than by reading a prompt again.
            self.room = held if self._on_cpu else max(held, BATCH_TOKENS)

    def decode(
        self, batch: list[Generation], is_wanted: Callable[[Generation], bool]
    ) -> Iterator[Generation]:
        """Yield each sequence as soon as it is finished."""
        if not self._can_pack:
            yield from (self._decode_alone(sequence) for sequence in batch if is_wanted(sequence))
            return
        try:
            groups: list[list[_Row]] = []
            for prompt, logits in self._read(batch, is_wanted):
                rows = [
                    _Row(sequence, sequence.advance(logits, self._end_tokens), prompt.prefix.lanes)
                    for sequence in prompt.sequences
                ]
                yield from (row.sequence for row in rows if row.sequence.finish_reason)
                if going := [row for row in rows if not row.sequence.finish_reason]:
                    groups.append(going)
            if groups:
                yield from self._write(_in_place(groups) if self._on_cpu else _stacked(groups), is_wanted)
        finally:
            self.prefixes.release()

    def _read(
        self, batch: list[Generation], is_wanted: Callable[[Generation], bool]
    ) -> Iterator[tuple[_Prompt, torch.Tensor]]:
        """Each distinct prompt, once it is read, with the logits that follow it."""
        by_prompt: dict[tuple[int, ...], list[Generation]] = {}
        for sequence in batch:
            by_prompt.setdefault(tuple(sequence.prompt), []).append(sequence)
        pending: list[_Prompt] = []
        for same in by_prompt.values():
            if not (sequences := list(filter(is_wanted, same))):
                continue
            tokens = np.array(sequences[0].prompt)
            while pending and self._should_wait(tokens, pending):
                yield from self._read_one_pass(pending)
            prefix = self.prefixes.start(tokens)
            for sequence in sequences:
                sequence.cached = prefix.lanes.used if sequence is sequences[0] else len(tokens)
            pending.append(_Prompt(prefix, sequences))
        while pending:
            yield from self._read_one_pass(pending)

    def _should_wait(self, tokens: Any, pending: list[_Prompt]) -> bool:
        """Whether the next pass is full, or reads a start that this prompt could then take from the cache."""
        if sum(prompt.unread for prompt in pending) >= self._pass_tokens:
            return True
        known, _ = self.prefixes.longest(tokens)
        return any(prompt.prefix.shared_with(tokens) >= known + _WORTH_A_PASS for prompt in pending)

    def _read_one_pass(self, pending: list[_Prompt]) -> Iterator[tuple[_Prompt, torch.Tensor]]:
        """Read on in the first prompts. Those that end leave `pending`."""
        pieces, left = [], self._pass_tokens
        for prompt in pending:
            if count := min(prompt.unread, left):
                lanes = prompt.prefix.lanes
                tokens = prompt.prefix.tokens[lanes.used : lanes.used + count]
                pieces.append(Piece(lanes, tokens.tolist(), lanes.used))
                left -= count
        for logits in self._passes.packed(pieces):
            if not pending[0].unread:
                prompt = pending.pop(0)
                episodes = [sequence.episode for sequence in prompt.sequences if sequence.episode]
                self.prefixes.add(prompt.prefix, episodes)
                yield prompt, logits
        self.prefixes.trim()

    def _write(self, rows: list[_Row], is_wanted: Callable[[Generation], bool]) -> Iterator[Generation]:
        while rows:
            for row, logits in zip(rows, self._passes.packed([row.piece() for row in rows]), strict=True):
                row.fresh = row.sequence.advance(logits, self._end_tokens)
            yield from (row.sequence for row in rows if row.sequence.finish_reason)
            rows = [row for row in rows if not row.sequence.finish_reason and is_wanted(row.sequence)]
            # Dropping a stack's idle lanes copies the others, so it waits until half are idle.
            if rows and 2 * len(rows) <= len(rows[0].lanes):
                rows[0].lanes.keep([row.lane for row in rows])
                for lane, row in enumerate(rows):
                    row.lane = lane

    def _decode_alone(self, sequence: Generation) -> Generation:
        tokens, cache = sequence.prompt, None
        while not sequence.finish_reason:
            logits, cache = self._passes.alone(tokens, cache)
            tokens = sequence.advance(logits, self._end_tokens)
        return sequence


def _in_place(groups: list[list[_Row]]) -> list[_Row]:
    """For a CPU, where memory is slow: sequences write in their prompt's own lane, and fetch it together."""
    for rows in groups:
        first = rows[0].sequence
        # Each also looks over what the others in its lane wrote, so long outputs share among fewer.
        longest = max(map(len, first.choices.values())) if first.choices else first.max_tokens
        together = min(max(4 * len(first.prompt) // longest, 1), _MOST_IN_A_LANE)
        lanes = rows[0].lanes
        for number, row in enumerate(rows):
            if number and number % together == 0:
                lanes = Lanes.copy_of([(lanes, len(first.prompt))])
            row.lanes, row.owner = lanes, number
    return [row for rows in groups for row in rows]


def _stacked(groups: list[list[_Row]]) -> list[_Row]:
    """For a GPU, where launching a kernel is slow: the prompts are copied once, so that one serves all."""
    rows = [row for group in groups for row in group]
    stack = Lanes.copy_of([(row.lanes, len(row.sequence.prompt)) for row in rows])
    for lane, row in enumerate(rows):
        row.lanes, row.lane = stack, lane
    return rows
