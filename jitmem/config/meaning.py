"""Giving each unquoted value the meaning that its setting's type asks for."""

from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from jitmem.config.marks import NoneIsAValue
from jitmem.config.scalars import UNSET_WORDS, Unquoted
from jitmem.config.section import alternatives
from jitmem.config.settings import Config
from jitmem.config.training import MixPart


def as_meant(value: Any, annotation: Any) -> Any:
    """Text settings keep their text. Where the type is unknown, as in extra_body, YAML's guess holds."""
    kinds = alternatives(annotation)
    if isinstance(value, Mapping):
        return {str(key): as_meant(item, _type_under(kinds, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [as_meant(item, _item_type(kinds)) for item in value]
    if not isinstance(value, Unquoted):
        return value
    word = value.lower()
    is_kept = word == "none" and NoneIsAValue in get_args(annotation)
    if NoneType in kinds and word in UNSET_WORDS and not is_kept:
        return None
    return str(value) if any(map(_is_text, kinds)) else value.guess()


def _is_text(kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return all(isinstance(choice, str) for choice in get_args(kind))
    if get_origin(kind) is list:  # One item stands for the list, so the id 007 stays as it is.
        return any(map(_is_text, alternatives(get_args(kind)[0])))
    return kind in (str, Path)


def _type_under(kinds: list[Any], key: str) -> Any:
    for kind in kinds:
        if get_origin(kind) is dict:
            return get_args(kind)[1]
        if kind is MixPart and key in ("env", "executor"):  # They are changes to the groups of these names.
            return Config.model_fields[key].annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            # Any other key is a mistake, or a grid's own and names something, as `like` does.
            return kind.model_fields[key].rebuild_annotation() if key in kind.model_fields else str
    return Any


def _item_type(kinds: list[Any]) -> Any:
    for kind in kinds:
        if get_origin(kind) is list:
            return get_args(kind)[0]
    return str if str in kinds else Any
