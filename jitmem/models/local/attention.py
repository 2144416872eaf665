"""Keys and values that grow in place, and attention over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import scaled_dot_product_attention

PROMPT = -1
"""The owner of a prompt's slots, which every sequence in the lane sees."""
_PADDING = -2


def with_room(tokens: int) -> int:
    """The slots to set aside for so many tokens, so that few of the next ones need a larger store."""
    return tokens + max(tokens // 8, 64)


class Lanes:
    """The keys and values of some prompts, each in a lane, followed by those of the tokens written since.

    Several sequences can write in one lane. Each sees the prompt's slots, and those that it owns.
    """

    def __init__(self, layers: int) -> None:
        self._layers = layers
        self._store = torch.empty(0)
        """Shaped (layer, keys or values, lane, head, slot, width), once the first keys show those sizes."""
        self._capacity = 0
        self.owners = torch.empty(1, 0, dtype=torch.long)
        """Shaped (lane, slot), for the slots in use."""

    @classmethod
    def copy_of(cls, starts: Sequence[tuple["Lanes", int]], expected: int = 0) -> "Lanes":
        """A lane for each start: so many tokens of the prompt in some single lane."""
        source, longest = starts[0][0], max(length for _, length in starts)
        lanes = cls(source._layers)
        lanes._capacity = with_room(max(longest, expected))
        layers, _, _, heads, _, width = source._store.shape
        lanes._store = source._store.new_empty(layers, 2, len(starts), heads, lanes._capacity, width)
        lanes.owners = torch.full((len(starts), longest), _PADDING)
        for lane, (source, length) in enumerate(starts):
            lanes._store[:, :, lane, :, :length] = source._store[:, :, 0, :, :length]
            lanes._store[:, :, lane, :, length:longest] = 0  # A mask does not hide a NaN.
            lanes.owners[lane, :length] = PROMPT
        return lanes

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def used(self) -> int:
        return self.owners.shape[1]

    @property
    def nbytes(self) -> int:
        return self._store.nbytes

    def reserve(self, slots: int) -> None:
        if slots > self._capacity:
            self._resize(with_room(slots))

    def cut(self, slots: int) -> None:
        """Forget the later slots, and give back their memory if that is much."""
        self.owners = self.owners[:, :slots]
        if self._capacity > with_room(with_room(slots)):
            self._resize(with_room(slots))

    def keep(self, lanes: list[int]) -> None:
        self._store, self.owners = self._store[:, :, lanes], self.owners[lanes]

    def _resize(self, capacity: int) -> None:
        self._capacity, old = capacity, self._store
        if old.numel():
            self._store = old.new_empty(*old.shape[:4], capacity, old.shape[5])
            self._store[..., : self.used, :] = old[..., : self.used, :]

    def write(
        self, layer: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Fill one layer of the last slots in use, and return all of that layer's keys and values."""
        lanes, heads, count, width = values.shape
        if not self._store.numel():
            self._store = values.new_empty(self._layers, 2, lanes, heads, self._capacity, width)
        all_keys, all_values = self._store[layer, :, :, :, : self.used]
        all_keys[:, :, -count:], all_values[:, :, -count:] = keys, values
        return all_keys, all_values


@dataclass(frozen=True)
class Piece:
    """The next tokens of a prompt, or of one sequence that follows it."""

    lanes: Lanes
    tokens: list[int]
    position: int
    """That of the first token, in its own sequence."""
    owner: int = PROMPT
    lane: int = 0


class Extension:
    """What one forward pass adds to some lanes. It takes their next slots, and attends for each layer."""

    def __init__(self, pieces: Sequence[Piece], device: torch.device) -> None:
        self._lanes = lanes = pieces[0].lanes
        owners: list[list[int]] = [[] for _ in range(len(lanes))]
        places = []
        for piece in pieces:
            places += [(piece.lane, len(owners[piece.lane]) + index) for index in range(len(piece.tokens))]
            owners[piece.lane] += [piece.owner] * len(piece.tokens)
        self.tokens = len(places)
        self._slots = slots = max(map(len, owners))
        self._places = torch.tensor([lane * slots + slot for lane, slot in places], device=device)
        """Where each token goes, when the lanes' new slots are laid end to end."""
        self._is_first = lanes.used == 0
        self._mask: torch.Tensor | None = None
        lanes.reserve(lanes.used + slots)
        padded = torch.tensor([lane + [_PADDING] * (slots - len(lane)) for lane in owners])
        lanes.owners = torch.cat([lanes.owners, padded], dim=1)

    def attend(
        self, layer: int, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """The arguments and the result are shaped (token, head, width)."""
        keys, values = self._lanes.write(layer, self._in_lanes(keys), self._in_lanes(values))
        queries = self._in_lanes(queries)
        lanes, heads, slots, width = queries.shape
        group = heads // keys.shape[1]
        if self._is_first:
            keys, values = keys.repeat_interleave(group, dim=1), values.repeat_interleave(group, dim=1)
            output = scaled_dot_product_attention(queries, keys, values, is_causal=True, scale=scale)
        else:
            if self._mask is None:
                self._mask = self._build_mask(group, like=values)
            # Heads that share keys go in as further queries. CUDA's masked kernel has no grouped queries.
            folded = queries.reshape(lanes, -1, group * slots, width)
            output = scaled_dot_product_attention(folded, keys, values, self._mask, scale=scale)
        output = output.reshape(lanes, heads, slots, width).transpose(1, 2).flatten(0, 1)
        return output if lanes == 1 else output[self._places]

    def _in_lanes(self, packed: torch.Tensor) -> torch.Tensor:
        """From (token, head, width) to (lane, head, slot, width)."""
        if len(self._lanes) == 1:
            return packed.transpose(0, 1)[None]
        padded = packed.new_zeros(len(self._lanes) * self._slots, *packed.shape[1:])
        padded[self._places] = packed
        return torch.unflatten(padded, 0, (-1, self._slots)).transpose(1, 2)

    def _build_mask(self, group: int, like: torch.Tensor) -> torch.Tensor:
        owners = self._lanes.owners.to(like.device)
        order = torch.arange(self._lanes.used, device=like.device)
        is_own = owners[:, None, :] == owners[:, -self._slots :, None]
        visible = (is_own | (owners == PROMPT)[:, None, :]) & (order <= order[-self._slots :, None])
        mask = like.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
        return mask.repeat(1, group, 1)[:, None]
