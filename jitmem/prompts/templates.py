"""Finding, checking and rendering templates."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from jitmem.errors import InputError
from jitmem.prompts.fence import fenced
from jitmem.prompts.views import SAMPLES
from jitmem.support.files import read_text, storable
from jitmem.support.hashing import digest
from jitmem.support.names import nearest
from jitmem.support.shipped import own_or_shipped
from jitmem.types import Message, Profile

CURATOR_TEMPLATES = ("curator.j2", "trajectory.j2")
"""The ones that a trained curator carries with it."""

TemplateSets = dict[str, dict[str, str]]
"""jitmem's own templates: for each of its folders, each template's source."""

_BUNDLED = Path(__file__).parent
_ROLES: tuple[Literal["system", "user", "assistant"], ...] = ("system", "user", "assistant")
_SUFFIXES = (".j2", ".jinja", ".jinja2")


def is_bundled(name: str) -> bool:
    folders = {folder.name for folder in _BUNDLED.iterdir() if folder.is_dir()}
    return name in folders - {"methods", "library"}


def _read_folder(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    # Spaces after a tag, which nobody sees, would leave a blank line in the prompt.
    return {f"{path.stem.lower()}.j2": re.sub(r"(?m)%\}[ \t]+$", "%}", read_text(path)) for path in paths}


def released_templates() -> TemplateSets:
    """As in the first release, for the runs that it began."""
    sets: TemplateSets = json.loads(read_text(_BUNDLED / "released.json"))
    return sets


def library_templates() -> dict[str, str]:
    """What `Memory` uses where no trained curator brings its own. They fence each memory."""
    return _read_folder(_BUNDLED / "library")


def template_hash(source: str) -> str:
    return digest(source.strip())


def _read_overrides(folder: Path, subfolder: str, known: Mapping[str, str]) -> dict[str, str]:
    folder = own_or_shipped(folder)
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Set prompts to a folder of .j2 templates.")
    found = _read_folder(folder) | _read_folder(folder / subfolder)
    if not found:
        raise InputError(f"{folder} holds no templates. Name them as ours are, such as {', '.join(SAMPLES)}.")
    if unknown := sorted(found.keys() - known.keys()):
        name = unknown[0]
        raise InputError(f"{name} in {folder} overrides no template. Did you mean {nearest(name, known)}?")
    return found


class Prompts:
    """A run's templates. Strongest first: the user's, a trained curator's, the benchmark's, the general.

    `kept` holds earlier versions of jitmem's own, for a run that began with them.
    """

    def __init__(
        self,
        profile: Profile,
        overrides: Path | None = None,
        trained: Mapping[str, str] | None = None,
        kept: TemplateSets | None = None,
    ) -> None:
        own = profile.prompts if isinstance(profile.prompts, Path) else _BUNDLED / profile.prompts
        if not own.is_dir():
            raise InputError(f"The benchmark's prompts, {own}, are not a folder. Give Profile a Path.")
        is_ours = own.parent == _BUNDLED
        self.bundled: TemplateSets = {}
        self.outdated: set[str] = set()
        """The names of the kept templates that have changed since."""
        set_names = ["general", "methods", own.name] if is_ours else ["general", "methods"]
        self._read_bundled(set_names, kept or {})
        self.sources = self.bundled["general"] | self.bundled["methods"]
        self.sources |= self.bundled[own.name] if is_ours else _read_folder(own)
        self.sources |= trained or {}
        if overrides is not None:
            self.sources |= _read_overrides(overrides, own.name, self.sources)
        # Sandboxed, since a curator from elsewhere brings its templates along.
        self._jinja = ImmutableSandboxedEnvironment(
            loader=jinja2.DictLoader(self.sources),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.variables = self._jinja.globals["benchmark"] = dict(profile.variables)
        self._jinja.filters["json"] = partial(json.dumps, ensure_ascii=False)
        self._jinja.filters["fenced"] = fenced
        self._profile = profile
        self._unused = self.bundled["methods"].keys() - SAMPLES.keys()
        for name, sample in SAMPLES.items():
            self._check(name, sample)

    def _read_bundled(self, set_names: list[str], kept: TemplateSets) -> None:
        for set_name in set_names:
            present, earlier = _read_folder(_BUNDLED / set_name), kept.get(set_name, {})
            # One that was added since must not take the place of a general one that the run began with.
            added = {name: source for name, source in present.items() if name not in kept.get("general", {})}
            self.bundled[set_name] = added | earlier
            self.outdated |= {name for name in earlier if earlier[name] != present.get(name)}

    def use(self, name: str, sample: Mapping[str, Any]) -> None:
        """Try out a method's own template. Only from then on does it count towards the run's identity."""
        if name in self._unused:
            self._check(name, sample)
            self._unused.remove(name)

    def _check(self, name: str, sample: Mapping[str, Any]) -> None:
        profile = self._profile
        try:
            used = jinja2.meta.find_undeclared_variables(self._jinja.parse(self.sources[name]))
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"The template {name}, line {error.lineno}: {error.message}") from None
        if unknown := sorted(used - sample.keys()):
            known = ", ".join([*sample, "benchmark"])
            raise InputError(
                f"The template {name} uses {unknown[0]}, which it is not given. It has: {known}."
            )
        text = self.text(name, **sample)
        if not text:
            raise InputError(f"The template {name} is empty. Fill it in, or remove it to use ours.")
        if profile.foreign_command and (match := re.search(profile.foreign_command, text)):
            raise InputError(
                f"The template {name} teaches `{match[0]}...`, but this data's command is "
                f"`{profile.dialect}`. Reword the template, or use data that matches it."
            )

    def messages(self, name: str, /, **variables: Any) -> tuple[Message, ...]:
        """One message for each of the blocks system, user and assistant. With none, a user message."""
        try:
            template = self._jinja.get_template(name)
            context = template.new_context(variables)
            texts = {
                role: "".join(template.blocks[role](context)) for role in _ROLES if role in template.blocks
            }
            texts = texts or {"user": template.render(variables)}
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(f"The template {name} cannot be rendered: {error}. Correct it.") from None
        return tuple(Message(role, storable(text.strip())) for role, text in texts.items() if text.strip())

    def text(self, name: str, /, **variables: Any) -> str:
        return "\n\n".join(message.content for message in self.messages(name, **variables))

    def hashes(self) -> dict[str, str]:
        return {
            name: template_hash(source)
            for name, source in sorted(self.sources.items())
            if name not in self._unused
        }
