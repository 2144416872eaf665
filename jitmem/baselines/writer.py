"""Asking the writer for a structured reply, within its token limit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from jitmem.baselines.listing import Listing
from jitmem.errors import InputError
from jitmem.memory.truncation import FittedPrompt, ask_within_limit, shortened
from jitmem.models.bodies import json_objects
from jitmem.models.counting import count_malformed
from jitmem.models.thinking import unclosed_thinking
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Prompts, Recollection
from jitmem.support.files import storable
from jitmem.support.hashing import derive_seed
from jitmem.support.terminal import log
from jitmem.types import ChatModel, Message, Role, Step

MAX_CHARACTERS = 20_000
"""The longest that one text in a reply may be. A model that loops must not fill the memory."""

# Ways to shorten a trajectory: the steps to keep, and the characters for each text.
_MILD_CUTS = ((40, 2000), (20, 1000))
_HARSH_CUTS = ((12, 400), (6, 200), (2, 80))

SAMPLE = Recollection("task", "opening", (Step("action", "observation", "reasoning"),), success=True)


def _tidy(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too long")
    return storable(text).strip()


def _filled(text: str) -> str:
    if not text:
        raise ValueError("empty")
    return text


def _empty_for_null(value: object) -> object:
    return "" if value is None else value


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def one_line(text: str) -> str:
    return " ".join(text.split())


Text = Annotated[str, BeforeValidator(_empty_for_null), AfterValidator(_tidy)]
Filled = Annotated[Text, AfterValidator(_filled)]
AnyCase = BeforeValidator(_lower_case)


class Shape(BaseModel):
    """The fields that a reply must have. A field with a default may be missing."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


S = TypeVar("S", bound=Shape)


@cache
def schema_of(shape: type[Shape]) -> Mapping[str, Any]:
    """The shape as a JSON schema that all providers accept: every field required, and no references."""
    whole = shape.model_json_schema()

    def strict(node: Mapping[str, Any]) -> dict[str, Any]:
        node = whole["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        result = {key: node[key] for key in ("type", "enum") if key in node}
        if "items" in node:
            result["items"] = strict(node["items"])
        if "properties" in node:
            fields = {name: strict(child) for name, child in node["properties"].items()}
            result |= {"properties": fields, "required": list(fields), "additionalProperties": False}
        return result

    return strict(whole)


def read_shape(text: str, shape: type[S]) -> S | None:
    """The last whole object of that shape. Prose and code fences around it are fine."""
    for value in reversed(json_objects(text)):
        with suppress(ValidationError):
            return shape.model_validate(value)
    return None


@dataclass(frozen=True)
class Question:
    """A template's variables. `memories` are shortened, and `items` dropped from the end, until it fits."""

    template: str
    memories: Sequence[Recollection] = ()
    items: Sequence[Any] = ()
    facts: Mapping[str, Any] | None = None

    def fitted(self, prompts: Prompts, limit: TokenLimit) -> tuple[Message, ...] | None:
        """The trajectories give way first, but are not cut harshly just to keep a long list whole."""
        if not self.memories:
            return self._listing(prompts, limit).longest()
        for question in chain([self], self._shortened(_MILD_CUTS)):
            if (whole := question._listing(prompts, limit).whole()) is not None:
                return whole
        for question in self._shortened(_HARSH_CUTS):
            if (longest := question._listing(prompts, limit).longest()) is not None:
                return longest
        return None

    def _listing(self, prompts: Prompts, limit: TokenLimit) -> Listing:
        def messages(count: int) -> tuple[Message, ...]:
            items, facts = self.items[:count], self.facts or {}
            return prompts.messages(self.template, memories=self.memories, items=items, **facts)

        return Listing(len(self.items), messages, limit)

    def _shortened(self, cuts: Sequence[tuple[int, int]]) -> Iterator["Question"]:
        for steps, width in cuts:
            yield replace(self, memories=[shortened(memory, steps, width) for memory in self.memories])


class Writer:
    """Puts questions to the model that writes a rival's memory, and reads its structured replies."""

    def __init__(
        self, model: ChatModel, prompts: Prompts, tokens: int, seed: int, role: Role = "writer"
    ) -> None:
        self._model, self._prompts, self._seed, self._role = model, prompts, seed, role
        self.limit = TokenLimit.of(model, tokens)

    def prompt(self, question: Question, limit: TokenLimit | None = None) -> tuple[Message, ...]:
        limit = limit or self.limit
        if (fitted := question.fitted(self._prompts, limit)) is None:
            raise InputError(
                f"{question.template} does not fit in {limit.tokens} tokens, however much is cut. "
                f"Raise memory.budget, or give the {self._role} a longer context."
            )
        return fitted

    async def ask(self, shape: type[S], question: Question, *key: object) -> S | None:
        """None for a refused or malformed reply. `key` makes the seed, whatever the calls' timing."""
        seed = derive_seed(self._seed, question.template, *key)

        def prompt_within(limit: TokenLimit) -> FittedPrompt:
            return FittedPrompt(self.prompt(question, limit))

        reply, _ = await ask_within_limit(
            self._model, prompt_within, self.limit, seed=seed, schema=schema_of(shape)
        )
        if reply.refused:
            tasks = "; ".join(memory.task for memory in question.memories) or question.template
            log.warning("The %s was refused, so memory gains nothing from: %s", self._role, tasks)
            return None
        answer = read_shape(reply.text or unclosed_thinking(reply), shape)
        if answer is None:
            self.count_malformed()
        return answer

    def count_malformed(self) -> None:
        count_malformed(self._role)
