"""Prompts are Jinja templates. A user's folder overrides a benchmark's set, which overrides `general`."""

from jitmem.prompts.templates import CURATOR_TEMPLATES, Prompts, is_bundled
from jitmem.prompts.views import Recollection

__all__ = ["CURATOR_TEMPLATES", "Prompts", "Recollection", "is_bundled"]
