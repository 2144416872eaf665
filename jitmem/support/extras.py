"""Optional dependencies."""

from importlib.util import find_spec

from jitmem.errors import InputError

EXTRAS = {
    "local": ("torch", "transformers", "peft"),
    "train": ("trl", "datasets", "accelerate"),
    "vllm": ("vllm",),
    "dataset": ("datasets",),
    "dense": ("faiss", "sentence_transformers"),
    "alfworld": ("alfworld", "textworld"),
    "webshop": ("nltk", "regex", "spacy"),
    "serve": ("fastapi", "prometheus_client"),
    "tau2": ("tau2",),
    "postgres": ("psycopg",),
    "uv": ("uv",),
    "bigcodebench": ("pyarrow",),
    "redact": ("kingfisher_sdk", "phonenumbers", "stdnum"),
}
"""The modules that show each to be installed."""


def install_command(extra: str) -> str:
    return f"in jitmem's folder, run pip install '.[{extra}]'"


def require(extra: str, *modules: str, purpose: str) -> None:
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. Install the {extra} extra: {install_command(extra)}"
        )
