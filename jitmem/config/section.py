"""What all groups of settings share: how a value is read, and a few common types."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from jitmem.config.marks import IsPath
from jitmem.config.scalars import UNSET_WORDS
from jitmem.support.database_urls import EXPORT_FIRST, names_a_database
from jitmem.support.user_code import names_code


def alternatives(annotation: Any) -> list[Any]:
    """The types that a setting may have, without their unions and validators."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in alternatives(member)]
    return [annotation]


def _path_text(value: object) -> object:
    if isinstance(value, str | Path) and names_a_database(value):
        raise ValueError(EXPORT_FIRST)
    return str(value) if isinstance(value, int) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _lower_unless_code(value: object) -> object:
    is_code = isinstance(value, str) and names_code(value.strip())
    return value.strip() if isinstance(value, str) and is_code else _lower(value)


def listed(values: object) -> object:
    if isinstance(values, str):
        return values.split(",")
    return [values] if isinstance(values, int) else values


UserPath = Annotated[Path, BeforeValidator(_path_text), AfterValidator(Path.expanduser)]
OptionalPath = Annotated[UserPath | None, IsPath]
Name = Annotated[str, BeforeValidator(_lower)]
Names = Annotated[
    list[Annotated[str, AfterValidator(str.strip)]], BeforeValidator(listed), Field(min_length=1)
]
NameOrCode = Annotated[str, BeforeValidator(_lower_unless_code)]
"""One of our names, or the user's own code as FILE.py:NAME or package.module:NAME."""


class Section(BaseModel):
    """A group of settings, which refuses unknown keys and checks every assignment."""

    model_config = ConfigDict(
        extra="forbid",
        validate_assignment=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: object, info: ValidationInfo) -> object:
        field = cls.model_fields[info.field_name or ""]
        options = alternatives(field.annotation)
        if any(get_origin(option) is Literal for option in options):
            return _lower(value)
        # A benchmark's or a method's options arrive as text, since the loader does not know their types.
        takes_text = str in options or Path in options
        if NoneType in options and not takes_text and _lower(value) in UNSET_WORDS:
            return None
        if isinstance(value, bool) and bool not in options:
            raise ValueError("true and false are not values for this setting")
        return value

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle may be older than a setting, or than that setting's default."""
        fields = type(self).model_fields
        values = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
        for name, value in state["__dict__"].items():
            if name in state["__pydantic_fields_set__"] or isinstance(value, BaseModel | dict | list):
                values[name] = value
        super().__setstate__(state | {"__dict__": values})
