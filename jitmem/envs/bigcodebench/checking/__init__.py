"""Scoring a program against a task's tests, as the official checker does, in a sandbox."""

from jitmem.envs.bigcodebench.checking.checker import Checked, Checker, CheckLimits, MissingPackage
from jitmem.envs.bigcodebench.checking.network import names_network

__all__ = ["CheckLimits", "Checked", "Checker", "MissingPackage", "names_network"]
