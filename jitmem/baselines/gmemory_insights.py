"""G-Memory's top tier: rules with scores, and the operations that change them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from jitmem.baselines.writer import AnyCase, Shape, Text, one_line

CROWDED = 10
"""From this many rules on, adding is discouraged, and a removal weighs more."""
_FIRST_SCORE, _MOST_OPERATIONS = 2, 4
_ORDER = ("remove", "agree", "edit", "add")


class Operation(Shape):
    action: Annotated[Literal["add", "edit", "agree", "remove"], AnyCase]
    number: int = 0
    rule: Text = ""


class Operations(Shape):
    operations: list[Operation]


@dataclass
class Insight:
    id: str
    rule: str
    positive_tasks: list[str]
    negative_tasks: list[str] = field(default_factory=list)
    score: int = _FIRST_SCORE


@dataclass
class Insights:
    all: list[Insight] = field(default_factory=list)
    made: int = 0

    def new(self, rule: str, tasks: Iterable[str]) -> Insight:
        self.made += 1
        return Insight(f"insight-{self.made}", one_line(rule), list(dict.fromkeys(tasks)))

    def covering(self, tasks: Sequence[str], at_least: float) -> list[Insight]:
        """Those that came out of at least so many of these tasks, the most first."""
        wanted = set(tasks)
        counted = [(len(wanted.intersection(it.positive_tasks)), it) for it in self.all]
        return [it for count, it in sorted(counted, key=lambda pair: -pair[0]) if count >= at_least]

    def apply(self, operations: Sequence[Operation], shown: Sequence[Insight], tasks: Sequence[str]) -> bool:
        """`shown` are the numbered rules of the prompt. Returns whether every operation made sense."""
        crowded, touched, sound = len(self.all) >= CROWDED, set(), True
        for it in sorted(operations[:_MOST_OPERATIONS], key=lambda it: _ORDER.index(it.action)):
            rule = one_line(it.rule)
            if it.action == "add" and rule:
                if all(rule != known.rule for known in self.all):
                    self.all.append(self.new(rule, tasks))
            elif it.action == "add" or not 1 <= it.number <= len(shown) or (it.action == "edit" and not rule):
                sound = False
            elif it.number not in touched:
                touched.add(it.number)
                insight = shown[it.number - 1]
                if it.action == "remove":
                    insight.score -= 3 if crowded else 1
                    insight.negative_tasks = list(dict.fromkeys([*insight.negative_tasks, *tasks]))
                else:
                    insight.score, insight.rule = (
                        insight.score + 1,
                        rule if it.action == "edit" else insight.rule,
                    )
                    insight.positive_tasks = list(dict.fromkeys([*insight.positive_tasks, *tasks]))
        self._prune()
        return sound

    def credit(self, delivered: Sequence[str], *, success: bool) -> None:
        for insight in self.all:
            insight.score += (1 if success else -2) * (insight.id in delivered)
        self._prune()

    def _prune(self) -> None:
        self.all = [it for it in self.all if it.score > 0]
