"""G-Memory's top tier: rules with scores, and the operations that change them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Annotated, Literal

from jitmem.baselines.patches import Identified
from jitmem.baselines.writer import AnyCase, Shape, Text, one_line

CROWDED = 10
"""From this many rules on, adding is discouraged, and a removal weighs more."""
_FIRST_SCORE, _MOST_OPERATIONS = 2, 4
_ORDER = ("remove", "agree", "edit", "add")


class Operation(Shape):
    """A new rule, or the writer's vote on a numbered one."""

    action: Annotated[Literal["add", "edit", "agree", "remove"], AnyCase]
    number: int = 0
    rule: Text = ""

    def makes_sense(self, rules_shown: int) -> bool:
        if self.action in ("add", "edit") and not self.rule:
            return False
        return self.action == "add" or 1 <= self.number <= rules_shown


class Operations(Shape):
    """The writer's reply when it is shown cases and rules."""

    operations: list[Operation]


@dataclass(frozen=True)
class Insight(Identified):
    """A rule, with the tasks for and against it. It is dropped when its score falls to 0."""

    rule: str
    positive_tasks: list[str]
    negative_tasks: list[str] = field(default_factory=list)
    score: int = _FIRST_SCORE

    def after(self, vote: Operation, tasks: Sequence[str], *, crowded: bool) -> "Insight":
        if vote.action == "remove":
            against = list(dict.fromkeys([*self.negative_tasks, *tasks]))
            return replace(self, score=self.score - (3 if crowded else 1), negative_tasks=against)
        rule = one_line(vote.rule) if vote.action == "edit" else self.rule
        in_favour = list(dict.fromkeys([*self.positive_tasks, *tasks]))
        return replace(self, rule=rule, score=self.score + 1, positive_tasks=in_favour)


@dataclass
class Insights:
    """Every insight, and a count of those ever made, from which ids are drawn."""

    all: list[Insight] = field(default_factory=list)
    made: int = 0

    def new(self, rule: str, tasks: Iterable[str]) -> Insight:
        self.made += 1
        return Insight(f"insight-{self.made}", one_line(rule), list(dict.fromkeys(tasks)))

    def covering(self, tasks: Sequence[str], at_least: float) -> list[Insight]:
        """The insights that came out of at least so many (over 0) of these tasks, those with most first."""
        wanted = set(tasks)
        touched = [insight for insight in self.all if not wanted.isdisjoint(insight.positive_tasks)]

        def shared(insight: Insight) -> int:
            return len(wanted.intersection(insight.positive_tasks))

        return sorted(
            (insight for insight in touched if shared(insight) >= at_least), key=shared, reverse=True
        )

    def of_each(self, clusters: Sequence[Sequence[str]]) -> list[list[Insight]]:
        """`covering(cluster, 1)` for each cluster of tasks, in one pass. No task may be in two."""
        cluster_of = {task: place for place, cluster in enumerate(clusters) for task in cluster}
        found: list[list[tuple[int, Insight]]] = [[] for _ in clusters]
        for insight in self.all:
            for place, shared in Counter(cluster_of[task] for task in insight.positive_tasks).items():
                found[place].append((shared, insight))
        return [
            [insight for _, insight in sorted(counted, key=itemgetter(0), reverse=True)] for counted in found
        ]

    def apply(self, operations: Sequence[Operation], shown: Sequence[Insight], tasks: Sequence[str]) -> bool:
        """`shown` are the numbered rules of the prompt. Returns whether every operation made sense."""
        crowded, touched = len(self.all) >= CROWDED, set()
        read = operations[:_MOST_OPERATIONS]
        sound = [operation for operation in read if operation.makes_sense(len(shown))]
        for operation in sorted(sound, key=lambda operation: _ORDER.index(operation.action)):
            rule = one_line(operation.rule)
            if operation.action == "add":
                if all(rule != known.rule for known in self.all):
                    self.all.append(self.new(rule, tasks))
            elif operation.number not in touched:
                touched.add(operation.number)
                insight = shown[operation.number - 1]
                place = [known.id for known in self.all].index(insight.id)
                self.all[place] = insight.after(operation, tasks, crowded=crowded)
        self._prune()
        return len(sound) == len(read)

    def credit(self, delivered: Sequence[str], *, success: bool) -> None:
        if not delivered:
            return
        for place, insight in enumerate(self.all):
            if insight.id in delivered:
                self.all[place] = replace(insight, score=insight.score + (1 if success else -2))
        self._prune()

    def _prune(self) -> None:
        self.all = [insight for insight in self.all if insight.score > 0]
