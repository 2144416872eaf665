"""How a run uses its curator: as a card for training to save, and beside the card that it brought."""

from typing import TYPE_CHECKING, Any

from jitmem.config import flatten
from jitmem.config.settings import RERANKERS
from jitmem.hooks import HasTrainedTemplates, offers
from jitmem.memory.additions import added_templates
from jitmem.models.card import CARRIED, Card, PassedFunction
from jitmem.prompts import CURATOR_TEMPLATES
from jitmem.runs.fingerprints import fingerprint, name_of
from jitmem.runs.training_origin import origin_in
from jitmem.support.hashing import digest

if TYPE_CHECKING:
    from jitmem.runs.setup import Setup


def card_of(setup: "Setup", step: int = 0) -> Card:
    """The card of a curator that is trained in this run for so many steps."""
    notes = setup.stand_ins()
    for keyword, function in _shaping_its_prompt(setup).items():
        notes.append(f"It was given {keyword}={name_of(function)}, which it does not carry.")
    return Card(
        executor=setup.executor_name or "a passed object",
        step=step,
        settings=_carried_settings(setup),
        templates={setup.name: _carried_templates(setup)},
        notes=notes,
        passed=_passed_functions(setup),
        variables={setup.name: _carried_variables(setup)},
        training=origin_in(setup.out, setup.held_values.hashes()),
        ranking=dict(setup.ranking),
    )


def _shaping_its_prompt(setup: "Setup") -> dict[str, object]:
    """The user's functions that decide what the curator reads."""
    functions = setup.own.functions().items()
    return {keyword: function for keyword, function in functions if keyword not in ("agent", "reward")}


def _carried_settings(setup: "Setup") -> dict[str, dict[str, Any]]:
    values = setup.config.model_dump(mode="json")
    settings = {group: {name: values[group][name] for name in names} for group, names in CARRIED.items()}
    if setup.own.retriever is not None:
        del settings["memory"]["retriever"], settings["memory"]["embedder"]
    return settings


def _carried_templates(setup: "Setup") -> dict[str, str]:
    method = setup.method_factory()
    names = method.trained_templates if offers(method, HasTrainedTemplates) else CURATOR_TEMPLATES
    return {name: setup.prompts.sources[name] for name in (*names, *added_templates(setup.config.memory))}


def _carried_variables(setup: "Setup") -> dict[str, str]:
    sources = "".join(_carried_templates(setup).values())
    variables = setup.prompts.variables.items()
    return {
        name: text for name, text in variables if isinstance(text, str) and f"benchmark.{name}" in sources
    }


def _passed_functions(setup: "Setup") -> dict[str, PassedFunction]:
    hashes, passed = setup.held_values.hashes(), {}
    for keyword, function in _shaping_its_prompt(setup).items():
        held = {path: value for path, value in hashes.items() if value and path.split(".")[0] == keyword}
        passed[keyword] = PassedFunction(fingerprint(function), held)
    return passed


def curator_use(setup: "Setup") -> dict[str, dict[str, Any]] | None:
    """For summary.json: what a trained curator was trained with, and what this run tests it with."""
    trained = setup.card_in_use()
    if trained is None:
        return None
    tested = card_of(setup)
    return {
        "trained_with": _describe(trained, beside=tested, benchmark=setup.name),
        "tested_with": _describe(tested, beside=trained, benchmark=setup.name),
    }


def _describe(card: Card, *, beside: Card, benchmark: str) -> dict[str, Any]:
    benchmarks = [benchmark] if benchmark in card.templates else list(card.templates)
    use = {
        "benchmark": ", ".join(benchmarks),
        "executor": card.executor,
        "prompt": digest([_in_both(card, beside, name) for name in benchmarks]),
        "rewrite": None,
        **flatten(card.settings),
    }
    for name, text in card.variables.get(benchmark, {}).items():
        if name in beside.variables.get(benchmark, {}):  # An older card holds none.
            use[f"benchmark.{name}"] = text
    for keyword, key in (("retriever", "memory.retriever"), ("rewrite", "rewrite")):
        if function := card.passed.get(keyword):
            use[key] = function.describe(beside.passed.get(keyword, function))
    if use.get("memory.retriever") not in RERANKERS:
        use.pop("memory.shortlist_by", None)
    if use.get("memory.shortlist_by", use.get("memory.retriever")) != "dense":
        use.pop("memory.embedder", None)
    if not use.get("memory.rebriefs"):
        use.pop("memory.stuck_after", None)
    return use


def _in_both(card: Card, beside: Card, benchmark: str) -> dict[str, str]:
    """A part that is off has no template, and its setting already shows that difference."""
    templates = card.templates[benchmark]
    others = beside.templates.get(benchmark, templates)
    return {name: source for name, source in templates.items() if name in others}
