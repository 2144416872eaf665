"""The `env.options` of a data set."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from jitmem.config import Section
from jitmem.config.section import NameOrCode, UserPath, listed


class Columns(Section):
    """What the data calls each of the fields that jitmem reads."""

    task: str = "task"
    id: str = "id"
    split: str = "split"
    kind: str = "kind"
    answer: str = "answer"


class Options(Section):
    """Where the tasks are in the data, how they are put to the executor, and how its answers are scored."""

    columns: Columns = Field(default_factory=Columns)
    test_data: UserPath | None = None
    """A file of test tasks. They replace the test split of a folder or a hub data set."""
    test_share: float = Field(0.2, ge=0, le=1)
    """The share of the tasks that is drawn for the test split, where the data has none."""
    subset: str | None = None
    """Which configuration of a hub data set."""
    revision: str | None = None
    """Which commit, tag or branch of a hub data set."""
    score: NameOrCode = "exact"
    """`exact`, `choice`, `number`, or the user's function as FILE.py:NAME."""
    labels: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)
    """The choices. Unset, they are all the answers in the data."""
    show_labels: bool = True
    """Whether the executor's prompt lists the choices."""
    tolerance: NonNegativeFloat = 0.0
    """How far a number may lie from the answer."""
    timeout: PositiveFloat = 600
    """Seconds that the user's function may take to score one answer."""
    instructions: str = ""
    """What to do with every task. The executor, the curator and the judge are all told."""
    task_name: str = "Task"
    answer_name: str = "Answer"
    """What prompts call a task and its answer."""
