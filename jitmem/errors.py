"""What can go wrong, sorted by who has to act."""


class JitmemError(Exception):
    """The base of every error that jitmem raises on purpose. Its message is fit to show as it is."""


class InputError(JitmemError):
    """A setting, a file or an installation is wrong. The message names the fix."""


class Outage(JitmemError):
    """Infrastructure failed. The work is not scored, and trying again later may succeed."""


class FatalModelError(JitmemError):
    """A model refused in a way that no retry cures: a bad key, spent quota, a rejected parameter."""


class ContextOverflow(JitmemError):
    """A prompt is longer than the model's context. Sending it again is pointless."""
