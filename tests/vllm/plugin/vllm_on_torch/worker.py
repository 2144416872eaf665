"""vLLM's own CPU worker, model classes and sampler, over ten kernels written in PyTorch."""

from contextlib import nullcontext

import torch
from torch.nn.functional import scaled_dot_product_attention
from vllm import _cpu_ops as ops
from vllm.model_executor.layers import utils as layer_utils
from vllm.v1.worker.cpu_worker import CPUWorker

# On a processor with AMX, vLLM would choose a compiled product for small layers.
layer_utils.check_cpu_sgl_kernel = lambda *_: False


def kernel(function):
    """Put the function in the place of the compiled kernel of the same name."""
    setattr(ops, function.__name__, function)


def _rows(slots, starts):
    """Each request's value, with where its tokens start and end in the batch."""
    return zip(slots.tolist(), starts.tolist(), starts[1:].tolist(), strict=False)


@kernel
def gather_block_table_cpu(table, out, slots, blocks, rows):
    out[: len(slots)] = table[slots.long()]


@kernel
def compute_slot_mapping_cpu(table, out, slots, starts, positions, size, enabled, padding):
    out.fill_(padding)
    for slot, start, end in _rows(slots, starts):
        at = positions[start:end]
        out[start:end] = table[slot, at // size] * size + at % size


@kernel
def prepare_prefill_inputs_cpu(ids, following, slots, starts, tokens, prefill, computed):
    for slot, start, end in _rows(slots, starts):
        if (done := computed[slot]) < prefill[slot]:
            ids[start:end] = tokens[slot, done : done + end - start]


@kernel
def prepare_pos_seq_lens_cpu(slots, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (slot, start, end) in enumerate(_rows(slots, starts)):
        positions[start:end] = computed[slot] + torch.arange(end - start)
        lengths[row] = computed[slot] + end - start


@kernel
def combine_sampled_and_draft_tokens_cpu(ids, slots, last, starts, lengths, prefill, *_):
    for row, (slot, _, end) in enumerate(_rows(slots, starts)):
        if lengths[row] > prefill[slot]:
            ids[end - 1] = int(last[slot])
    return starts[1 : len(slots) + 1].long() - 1


@kernel
def post_update_cpu(slots, computed, last, counts, sampled, many, rejected, starts, tokens, total):
    for row, (slot, start, end) in enumerate(_rows(slots, starts)):
        if many[row]:
            last[slot] = tokens[slot, total[slot]] = int(sampled[row, 0])
            total[slot] += 1
        computed[slot] += end - start - rejected[row]


@kernel
def gumbel_sample_cpu(logits, slots, temperatures, seeds, positions, scale, *_):
    picked = []
    for row, slot, position in zip(logits.float(), slots.tolist(), positions.tolist(), strict=False):
        if temperature := float(temperatures[slot]):
            source = torch.Generator().manual_seed(hash((int(seeds[slot]), position)) % 2**32)
            noise = -torch.empty_like(row).exponential_(generator=source).log()
            row = row / (temperature if scale else 1) + noise
        picked.append(row.argmax())
    return torch.stack(picked)


@kernel
def cpu_attn_get_scheduler_metadata(**_):
    return None


@kernel
def cpu_attn_reshape_and_cache(key, value, keys, values, where, *_, **__):
    real, size = where >= 0, keys.shape[2]
    block, offset = where[real] // size, where[real] % size
    keys[block, :, offset], values[block, :, offset] = key[: len(real)][real], value[: len(real)][real]


@kernel
def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    for row, (length, start, end) in enumerate(_rows(seq_lens, query_start_loc)):
        blocks = block_table[row, : -(-length // key_cache.shape[2])].long()
        key, value = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[None, :, :length].float()
            for cache in (key_cache, value_cache)
        )
        mask = torch.ones(end - start, length, dtype=torch.bool).tril(length - end + start)
        own = query[start:end].transpose(0, 1)[None].float()
        seen = scaled_dot_product_attention(own, key, value, mask, scale=scale, enable_gqa=True)
        output[start:end] = seen[0].transpose(0, 1)


torch.ops._C.init_cpu_memory_env = lambda nodes: None
torch.compiler.set_stance("force_eager")  # A few helpers would call for g++.


class TorchWorker(CPUWorker):
    """The CPU worker, with the sleep mode that only GPU workers have."""

    def _maybe_get_memory_pool_context(self, tag):
        return nullcontext()

    def sleep(self, level=1):
        """As on a GPU, level 2 loses the weights: any that is not sent again shows."""
        if level == 2:
            for weight in self.model_runner.model.parameters():
                weight.data.fill_(float("nan"))

    def wake_up(self, tags=None):
        pass
