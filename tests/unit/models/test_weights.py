"""Loading a model's weights."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers

from jitmem.models.local.weights import Weights
from tests.support import tiny


def test_models_that_load_at_once_keep_their_tied_output_layer_and_their_dtype(tmp_path, monkeypatch):
    weights = Weights.find(str(tiny.make_model(tmp_path / "tied", tiny.PLACES, tie_word_embeddings=True)))
    finish = transformers.Qwen3ForCausalLM.post_init

    def slowly(model):  # A tiny model is built too quickly for two loads to overlap.
        time.sleep(0.3)
        finish(model)

    def load(dtype, delay):
        time.sleep(delay)
        return weights.load(dtype)

    monkeypatch.setattr(transformers.Qwen3ForCausalLM, "post_init", slowly)
    dtypes = [torch.bfloat16, torch.float32]
    with ThreadPoolExecutor() as threads:
        models = list(threads.map(load, dtypes, [0, 0.15]))
    assert [model.lm_head.weight is model.model.embed_tokens.weight for model in models] == [True, True]
    assert [model.dtype for model in models] == dtypes
    assert torch.get_default_dtype() == torch.float32
