"""The decoder against plain transformers, on tiny models of the real architectures."""

import random

import pytest
import torch
import transformers

from jitmem.config import ModelSettings
from jitmem.models.local import decoding, passes, products
from jitmem.models.local.attention import Extension, Lanes, Piece
from jitmem.models.local.decoding import Decoder
from jitmem.models.local.sampling import Generation
from jitmem.train import sampler

VOCABULARY = 40
EXPERTS = {"num_experts_per_tok": 2, "output_router_logits": True}
# Each with what sets it apart from Llama switched on.
PACKED = {
    "cohere": {},
    "gemma": {},
    "glm4": {},
    "gpt_neox": {},
    "granite": {"attention_multiplier": 0.3, "logits_scaling": 4.0},
    "granitemoe": {"num_local_experts": 4, **EXPERTS},
    "llama": {},
    "mistral": {"sliding_window": None},
    "mixtral": {"num_local_experts": 4, **EXPERTS},
    "olmo": {},
    "olmo2": {},
    "olmoe": {"num_experts": 4, **EXPERTS},
    "phi": {},
    "phi3": {"partial_rotary_factor": 0.5},
    "qwen2": {},
    "qwen2_moe": {"num_experts": 4, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 4, "moe_intermediate_size": 16, **EXPERTS},
    "smollm3": {"no_rope_layer_interval": 2},
    "starcoder2": {},
}
DYNAMIC = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
ALONE = [
    ("mistral", {"sliding_window": 6}),
    ("gemma3_text", {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}),
    ("qwen3_moe", {**PACKED["qwen3_moe"], "use_sliding_window": True, "sliding_window": 6}),
    ("llama", {"rope_parameters": DYNAMIC}),
    ("gpt2", {}),
]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def build(architecture="llama", **changes):
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
    tokens = {"vocab_size": VOCABULARY, "eos_token_id": 0, "pad_token_id": 0, "bos_token_id": None}
    config = transformers.AutoConfig.for_model(architecture, **tokens | shape | changes)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


class Watched(Generation):
    """Keeps the logits that it drew from, by the length of its output at the time."""

    def advance(self, logits, end_tokens):
        vars(self).setdefault("seen", {})[len(self.output)] = logits
        return super().advance(logits, end_tokens)


def related_batch(rng, earlier, size):
    """Prompts that repeat, continue, cut short or branch from earlier ones. Some have choices."""

    def tokens(most):
        return rng.choices(range(1, VOCABULARY), k=rng.randint(1, most))

    batch = []
    for _ in range(size):
        known = rng.choice(earlier) if earlier else tokens(60)
        start = known[: rng.randint(1, len(known))]
        earlier.append(rng.choice([known, known, known + tokens(30), start, start + tokens(30), tokens(60)]))
        choices = {index: [1 + index % 2, *tokens(3), 1 + index, 0] for index in range(6)}
        sequence = Watched(earlier[-1], ModelSettings(), rng.randint(1, 8), random.Random(rng.random()))
        sequence.choices = rng.choice([None, choices])
        batch.append(sequence)
    return batch


def decode(decoder, batch):
    with torch.inference_mode():
        return list(decoder.decode(batch, lambda _: True))


def assert_plain_logits(model, batch, tolerance=1e-4):
    for sequence in batch:
        with torch.inference_mode():
            tokens = torch.tensor([sequence.prompt + sequence.output], device=model.device)
            expected = model(tokens).logits[0, len(sequence.prompt) - 1 :].float().cpu()
        seen = torch.stack(list(sequence.seen.values()))
        torch.testing.assert_close(seen, expected[list(sequence.seen)], atol=tolerance, rtol=0)


@pytest.fixture(params=["in place", "stacked"])
def layout(request, monkeypatch):
    """A GPU's layout is tried on the CPU too. Small passes make prompts span several."""
    monkeypatch.setattr(decoding, "_CPU_PASS_TOKENS", 48)
    if request.param == "stacked":
        monkeypatch.setattr(decoding, "_in_place", decoding._stacked)


@pytest.mark.parametrize(("architecture", "changes"), [*PACKED.items(), *ALONE])
def test_each_architecture_gives_the_logits_of_plain_transformers(architecture, changes):
    model = build(architecture, **changes)
    assert passes.can_pack(model.config) == ((architecture, changes) not in ALONE)
    batch = related_batch(random.Random(1), [], 6)
    assert len(decode(Decoder(model, {0}), batch)) == len(batch)
    assert_plain_logits(model, batch)


def test_every_architecture_that_is_packed_is_tested():
    assert set(PACKED) == set(passes.ARCHITECTURES)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cache_bytes", [2**16, 2**30])
def test_logits_do_not_depend_on_the_batch_or_on_what_is_cached(layout, cache_bytes, device, monkeypatch):
    monkeypatch.setattr(decoding, "_CPU_CACHE_BYTES", cache_bytes)
    model, rng, earlier = build("qwen3").to(device), random.Random(0), []
    decoder = Decoder(model, {0})
    for size in (12, 1, 20, 3, 12):
        batch = related_batch(rng, earlier, size)
        decode(decoder, batch)
        assert_plain_logits(model, batch)


def test_a_large_group_outgrows_the_room_after_its_prompt(layout):
    model = build()
    batch = [Watched([3] * 200, ModelSettings(), 70, random.Random(seed)) for seed in range(10)]
    decode(Decoder(model, set()), batch)
    assert_plain_logits(model, batch)


@pytest.mark.parametrize("autocast", [False, True], ids=["bfloat16", "autocast"])
def test_sixteen_bits_stay_close_to_plain_transformers(layout, autocast):
    model = build("qwen3", initializer_range=0.1).to(torch.float32 if autocast else torch.bfloat16)
    batch = related_batch(random.Random(2), [], 8)
    with torch.autocast("cpu", enabled=autocast):
        decode(Decoder(model, {0}), batch)
        assert_plain_logits(model, batch, tolerance=0.05)


def test_attention_keeps_to_the_device_of_its_inputs():
    """PyTorch refuses to mix tensors on the meta device with those on the CPU, as it does for CUDA."""
    device, prompt = torch.device("meta"), Lanes(layers=1)

    def attend(*pieces):
        count = sum(len(piece.tokens) for piece in pieces)
        queries, keys = torch.empty(count, 4, 8, device=device), torch.empty(count, 2, 8, device=device)
        return Extension(pieces, device).attend(0, queries, keys, keys, None)

    attend(Piece(prompt, [1] * 5, 0))
    attend(Piece(prompt, [1] * 99, 5))
    stack = Lanes.copy_of([(prompt, 3), (prompt, 9), (prompt, 104)])
    stack.keep([0, 2])
    output = attend(Piece(stack, [1, 1], 3, 0, 0), Piece(stack, [1], 104, 0, 1))
    assert (output.device, output.shape) == (device, (3, 4, 8))


@pytest.mark.skipif(not products.has_onednn(), reason="needs an x86 CPU")
@pytest.mark.parametrize("most_reordered", [0, 2**31])
def test_onednn_gives_the_same_logits_and_leaves_the_model_as_it_was(most_reordered, monkeypatch):
    monkeypatch.setattr(products, "_SMALLEST_WEIGHT", 0)
    monkeypatch.setattr(products, "_MOST_REORDERED_BYTES", most_reordered)
    model, batch = build("qwen2"), related_batch(random.Random(3), [], 4)
    torch.nn.init.normal_(model.model.layers[0].self_attn.q_proj.bias)
    used, call = [], products.Product.__call__
    monkeypatch.setattr(products.Product, "__call__", lambda *given: used.append(1) or call(*given))
    decode(Decoder(model, {0}), batch)
    assert used
    assert_plain_logits(model, batch)
    model(torch.tensor([[1, 2]])).logits.sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_waiting_prompts_are_read_together_and_their_shared_start_once():
    model, passes_made = build(), []
    model.register_forward_pre_hook(
        lambda _, __, named: passes_made.append(named["input_ids"].numel()), with_kwargs=True
    )
    batch = [Generation([1] * 100 + [own] * 10, ModelSettings(), 1, random.Random(0)) for own in range(2, 22)]
    decode(Decoder(model, {0}), batch)
    assert passes_made == [110, 19 * 10]
    assert [sequence.cached for sequence in batch] == [0] + [100] * 19


def test_a_batch_that_fails_leaves_the_cache_right(layout):
    model, rng, earlier = build(), random.Random(4), []
    decoder = Decoder(model, {0})
    decode(decoder, related_batch(rng, earlier, 8))
    for passes_allowed in (0, 1, 4):
        allowed = iter([None] * passes_allowed)

        def fail(*_, allowed=allowed):
            if next(allowed, "no more"):
                raise torch.OutOfMemoryError

        with model.model.layers[1].register_forward_pre_hook(fail), pytest.raises(torch.OutOfMemoryError):
            decode(decoder, related_batch(rng, earlier, 12))
        batch = related_batch(rng, earlier, 8)
        decode(decoder, batch)
        assert_plain_logits(model, batch)


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_moe"])
def test_the_training_sampler_draws_as_from_one_plain_pass_for_each_token(architecture):
    model = build(architecture, **PACKED[architecture])
    prompts = [[5, 6, 7] * 9] * 4 + [[8, 9]] * 4
    torch.manual_seed(0)
    seeds = torch.randint(2**62, (len(prompts),)).tolist()
    torch.manual_seed(0)
    briefings, logprobs = sampler.sample(model, prompts, 6, {0})
    for prompt, seed, briefing, own_logprobs in zip(prompts, seeds, briefings, logprobs, strict=True):
        plain = Generation(prompt, ModelSettings(temperature=1.0), 6, random.Random(seed), logprobs=[])
        while not plain.finish_reason:
            with torch.no_grad():
                plain.advance(model(torch.tensor([prompt + plain.output])).logits[0, -1], {0})
        assert briefing == plain.output
        assert own_logprobs == pytest.approx(plain.logprobs, abs=1e-4)
