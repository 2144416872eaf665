"""A recorded task as the official files hold it, and as jitmem keeps it: reduced to what protocols show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from jitmem.envs.mind2web.pages import Page

MOST_CANDIDATES = 50
"""Pages are reduced to the elements around the ranker's best so many."""
_TARGET_MARK = "data_pw_testid_buckeye"
"""In a raw page, the target has this attribute, with its action's id as the value."""

Ranks = Mapping[str, Mapping[str, int]]
"""By ANNOTATIONID_ACTIONUID, and then by node id. The best is 0."""
Operation = Literal["CLICK", "TYPE", "SELECT"]


@dataclass(frozen=True)
class Candidate:
    """An element that the ranker scored."""

    node: str
    rank: int


@dataclass(frozen=True)
class LostTarget:
    """A target that the authors' cleaning took out of the page, as the raw page has it."""

    node: str
    text: str


@dataclass(frozen=True)
class RecordedStep:
    """One action of a person, and the page on which they took it."""

    id: str
    description: str
    """As the history shows it, such as `[button]  Search -> CLICK`."""
    operation: Operation
    value: str
    page: str
    positives: tuple[Candidate, ...]
    """The elements that count as the target, in the data's order."""
    negatives: tuple[Candidate, ...]
    """The best first."""
    lost_target: LostTarget | None = None

    def has_target_within(self, top_k: int) -> bool:
        return any(candidate.rank < top_k for candidate in self.positives)


@dataclass(frozen=True)
class Heading:
    """What is known of a task without reading its pages."""

    id: str
    request: str
    website: str
    domain: str
    subdomain: str
    steps: int


@dataclass(frozen=True)
class Recording:
    """One task, with each step that a person took to do it."""

    heading: Heading
    steps: tuple[RecordedStep, ...]


class _Candidate(BaseModel):
    """An official candidate."""

    backend_node_id: str


class _Operation(BaseModel):
    """An official operation."""

    op: Operation
    value: str


class _Action(BaseModel):
    """An official action."""

    action_uid: str
    cleaned_html: str
    raw_html: str = ""
    operation: _Operation
    pos_candidates: list[_Candidate]
    neg_candidates: list[_Candidate]


class OfficialTask(BaseModel):
    """The fields that are read of an item of an official file."""

    annotation_id: str
    website: str
    domain: str
    subdomain: str
    confirmed_task: str = Field(min_length=1)
    action_reprs: list[str]
    actions: list[_Action] = Field(min_length=1)


def reduce_task(task: OfficialTask, ranks: Ranks) -> Recording:
    """Raises ValueError for a task that cannot be played."""
    if len(task.actions) != len(task.action_reprs):
        raise ValueError("its actions and action_reprs differ in number")
    steps = []
    for action, description in zip(task.actions, task.action_reprs, strict=True):
        try:
            own_ranks = ranks.get(f"{task.annotation_id}_{action.action_uid}", {})
            steps.append(_reduce_step(action, description, own_ranks))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the page of step {len(steps) + 1} cannot be used, since {error}") from None
    heading = Heading(
        task.annotation_id, task.confirmed_task, task.website, task.domain, task.subdomain, len(steps)
    )
    return Recording(heading, tuple(steps))


def _reduce_step(action: _Action, description: str, ranks: Mapping[str, int]) -> RecordedStep:
    page = Page(action.cleaned_html)
    positives = _ranked(action.pos_candidates, ranks, page)
    # The one-call protocol shows the first positive, whatever its rank.
    positives[1:] = [candidate for candidate in positives[1:] if candidate.rank < MOST_CANDIDATES]
    negatives = sorted(_ranked(action.neg_candidates, ranks, page), key=lambda candidate: candidate.rank)
    del negatives[MOST_CANDIDATES:]
    return RecordedStep(
        id=action.action_uid,
        description=description,
        operation=action.operation.op,
        value=action.operation.value,
        page=page.reduced(candidate.node for candidate in (*positives, *negatives)),
        positives=tuple(positives),
        negatives=tuple(negatives),
        lost_target=None if positives else _lost_target(action),
    )


def _ranked(candidates: Sequence[_Candidate], ranks: Mapping[str, int], page: Page) -> list[Candidate]:
    """A candidate that is not on the page could never be shown, and is left out."""
    nodes = [candidate.backend_node_id for candidate in candidates if candidate.backend_node_id in page]
    for node in nodes:
        if not isinstance(ranks.get(node), int):
            raise ValueError(f"the ranker's file has no rank for its element {node}")
    return [Candidate(node, ranks[node]) for node in nodes]


def _lost_target(action: _Action) -> LostTarget | None:
    """It is shown only in the one-call protocol's history, so a task can be played without it."""
    try:
        page = Page(action.raw_html)
    except ValueError:
        return None
    node = page.find(_TARGET_MARK, action.action_uid)
    return LostTarget(node, page.print_element(node)) if node and node in page else None
