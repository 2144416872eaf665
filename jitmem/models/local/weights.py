"""Finding and loading what `hf:NAME` names: a hub model, a checkpoint, an adapter or a training run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from jitmem.errors import InputError
from jitmem.models.card import TRAINED_MODEL, download_card
from jitmem.support.building import MODEL_BUILDING
from jitmem.support.extras import require
from jitmem.support.hashing import digest, sha256

_ADAPTER = "adapter_config.json"


@contextmanager
def _loading(source: str) -> Iterator[None]:
    transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # The hub, safetensors and the tokenizers each raise their own.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load hf:{source}: {cause}\n"
            "Give a folder that holds a model, or a name on the Hugging Face hub."
        ) from error


@dataclass(frozen=True)
class Weights:
    """Where a model's weights are: a folder or a name on the hub, and for an adapter its base too."""

    source: str
    base: "Weights | None" = None
    """Set where `source` is a LoRA adapter."""

    @classmethod
    def find(cls, name: str) -> "Weights":
        folder = Path(name).expanduser()
        if (folder / TRAINED_MODEL).is_dir():
            folder /= TRAINED_MODEL
        elif (folder / "manifest.json").exists():
            raise InputError(
                f"{name} holds no finished curator. Finish its training, or name one of its checkpoints: "
                f"hf:{name}/checkpoints/checkpoint-STEP"
            )
        if (folder / _ADAPTER).exists():
            with _loading(name):
                base = json.loads((folder / _ADAPTER).read_text())["base_model_name_or_path"]
            return cls(str(folder.absolute()), cls.find(base))
        if not folder.is_dir() and (name.count("/") > 1 or name.startswith((".", "/", "~", "runs/"))):
            raise InputError(f"There is no folder {name}. Check the path in hf:{name}.")
        return cls(str(folder.absolute()) if folder.is_dir() else name)

    def fingerprint(self) -> str:
        folder = Path(self.source)
        if folder.is_dir():
            weights = [*folder.glob("*.safetensors"), *folder.glob("*model*.bin")]
            own = digest(
                *map(sha256, sorted([*weights, *folder.glob("*config.json"), *folder.glob("*.jinja")]))
            )
        else:
            with _loading(self.source):  # The snapshot's folder is named after its commit.
                own = Path(transformers.utils.cached_file(self.source, "config.json")).parent.name
        return digest(own, self.base.fingerprint()) if self.base else own

    def config(self) -> Any:
        if self.base:
            return self.base.config()
        with _loading(self.source):
            return transformers.AutoConfig.from_pretrained(self.source).get_text_config()

    def tokenizer(self) -> Any:
        if self.base and not (Path(self.source) / "tokenizer_config.json").exists():
            return self.base.tokenizer()
        with _loading(self.source):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.source)
        if not tokenizer.chat_template:
            raise InputError(f"hf:{self.source} has no chat template. Use an instruction-tuned model.")
        return tokenizer

    def load(self, dtype: torch.dtype) -> Any:
        """An adapter stays apart from its base: merging into bfloat16 would round most of it away."""
        if self.base is None:
            with MODEL_BUILDING, _loading(self.source):
                return transformers.AutoModelForCausalLM.from_pretrained(self.source, dtype=dtype)
        require("local", "peft", purpose="A LoRA adapter")
        import peft

        base = self.base.load(dtype)
        with MODEL_BUILDING, _loading(self.source):
            return peft.PeftModel.from_pretrained(base, self.source)


def download(name: str) -> str:
    """Into the hub's cache, without the copies for other runtimes. It returns the folder."""
    import huggingface_hub

    wanted = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]
    with _loading(name):
        folder = huggingface_hub.snapshot_download(name, allow_patterns=wanted, ignore_patterns="onnx/*")
    download_card(name)
    return str(folder)


def pick_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, there in present.items() if there))
    kind, _, index = name.partition(":")
    indices = map(str, range(torch.cuda.device_count() if kind == "cuda" else 1))
    if not present.get(kind) or index not in ("", *indices):
        choices = ", ".join(kind for kind, there in present.items() if there)
        raise InputError(f"This machine has no device {name}. Set device to auto, or one of: {choices}.")
    return torch.device(name)


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    automatic = torch.bfloat16 if device.type == "cuda" else torch.float32
    dtype: torch.dtype = automatic if name == "auto" else getattr(torch, name)
    return dtype
