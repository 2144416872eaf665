"""A sandbox for code that a model wrote, over bubblewrap. docs/sandbox.md says what it stops."""

from jitmem.support.sandbox.limits import Limits
from jitmem.support.sandbox.process import Sandboxed
from jitmem.support.sandbox.sandbox import Finished, Sandbox, no_sandbox

__all__ = ["Finished", "Limits", "Sandbox", "Sandboxed", "no_sandbox"]
