"""BigCodeBench's `env.options`."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from jitmem.config import Section
from jitmem.config.section import UserPath


class Options(Section):
    """How the tasks are put, which of them are played, and where their tests run."""

    prompt: Literal["instruct", "complete"] = "instruct"
    """The task in prose, or as a function's signature and docstring."""
    prefill: bool = False
    """Start the reply with an open code fence, and read it only up to its close."""
    only_runnable: bool = False
    """Leave out the tasks whose tests cannot run here, which are otherwise an error."""
    only_solvable: bool = False
    """Leave out the tasks whose tests are known to need the network."""
    python: UserPath | None = None
    """The tests' interpreter. Unset, it is the pinned one, or without that the one that runs jitmem."""
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    """With `none`, the model's code runs as the user."""
    seconds: PositiveFloat = 241
    """The time limit of one task's tests."""
    workers: PositiveInt | None = None
    """Answers that are tested at once, in each process."""
