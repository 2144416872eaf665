"""Telling a failure of this environment from a failure of the program."""

import re
import sys
from types import FrameType

_NO_MODULE = re.compile(r"No module named '(\w+)")
_NO_LIBRARY = re.compile(r"^ImportError: (\S+): cannot open shared object file", re.MULTILINE)
_NO_NLTK_DATA = re.compile(r"Please use the NLTK Downloader.*?nltk\.download\('([\w-]+)'\)", re.DOTALL)


class MissedImports:
    """The last of the import system's finders, so it hears only of the modules that no other has found."""

    def __init__(self, official_modules: set[str], program_file: str) -> None:
        self._official, self._program_file = official_modules, program_file
        self._needed: set[str] = set()
        self._tried: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in self._official:
            return
        # Libraries try many optional packages as they load. Such a miss counts only if its error surfaces.
        if self._a_library_is_loading(sys._getframe()):
            self._tried.add(name)
        else:
            self._needed.add(name)

    def blamed_for(self, traces: str) -> list[str]:
        modules = self._needed | self._tried.intersection(_NO_MODULE.findall(traces))
        libraries = {f"the system library {name}" for name in _NO_LIBRARY.findall(traces)}
        data = {f"NLTK's data {name}" for name in _NO_NLTK_DATA.findall(traces)}
        return sorted(modules | libraries | data)

    def _a_library_is_loading(self, frame: FrameType | None) -> bool:
        while frame is not None and frame.f_code.co_filename != self._program_file:
            if frame.f_code.co_name == "<module>":
                return True
            frame = frame.f_back
        return False
