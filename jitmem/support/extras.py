"""Optional dependencies."""

from importlib.util import find_spec

from jitmem.errors import InputError


def require(extra: str, *modules: str, purpose: str) -> None:
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. "
            f"Install the {extra} extra: in jitmem's folder, run pip install '.[{extra}]'"
        )
