"""A rival's state on disk: state.json, and a patch in changes/ for each batch that was learnt since.

Each file appears whole or not at all, and one file stores a batch. state.json is written again only when the
patches outweigh it, so all the writing adds up to a few times what was learnt.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from jitmem.baselines.patches import patch_between, patched
from jitmem.errors import InputError
from jitmem.support.files import read_versioned, write_text

State = TypeVar("State")

FORMAT = 2
"""Format 1 had the same state.json, and no changes/."""
_MAX_BYTES = 2**31


@dataclass(frozen=True)
class Learnt(Generic[State]):
    """The ids of the batches learnt so far, and the state after them."""

    batches: list[str]
    state: State


class StateFiles(Generic[State]):
    """The state in a method's folder, and its Markdown pages. It blocks, and takes one call at a time."""

    def __init__(
        self, folder: Path, state_type: type[State], describe: Callable[[State], Mapping[str, str]]
    ) -> None:
        self._folder, self._whole, self._changes = folder, folder / "state.json", folder / "changes"
        self._state_type, self._adapter, self._describe = state_type, TypeAdapter(state_type), describe
        self._learnt: Learnt[State] | None = None
        self._room = 0
        """The bytes of patches that may still be written, before state.json is."""
        self._pages_are_behind = False

    def load(self) -> Learnt[State]:
        if self._learnt is None:
            self._learnt = self._read()
        return self._learnt

    def _change_after(self, batches: int) -> Path:
        return self._changes / f"{batches + 1:06d}.json"

    def _read(self) -> Learnt[State]:
        if not self._whole.exists():
            self._room = 0
            return Learnt([], self._state_type())
        path, stored = self._whole, read_versioned(self._whole, FORMAT, _MAX_BYTES)
        # An earlier jitmem would overlook patches, so none is put beside a state.json that it can open.
        self._room = path.stat().st_size if stored["format"] == FORMAT else 0
        try:
            for change in self._changes_since(len(stored["batches"])):
                path = change
                stored = patched(stored, read_versioned(change, FORMAT, _MAX_BYTES)["patch"])
                self._room -= change.stat().st_size
            return Learnt(list(stored["batches"]), self._adapter.validate_python(stored["state"]))
        except (LookupError, TypeError, AttributeError, ValidationError):
            raise InputError(f"{path} is damaged, or is another method's. Restore it.") from None

    def _changes_since(self, batches: int) -> list[Path]:
        """Earlier ones are in state.json already. A kill can leave them behind."""
        numbers = [int(path.stem) for path in self._changes.glob("*.json") if path.stem.isdecimal()]
        paths = [self._change_after(before) for before in range(batches, max(numbers, default=0))]
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} is missing, and later changes build on it. Restore it.")
        return paths

    def add(self, batch_id: str, state: State) -> None:
        """Store the state after one more batch."""
        before = self.load()
        after = Learnt([*before.batches, batch_id], state)
        if not before.batches:
            self._remove_changes()  # They belong to a state.json that is gone.
        text = _as_json({"format": FORMAT, "patch": patch_between(before, after)})
        if len(text) > self._room:
            self._write_whole(after)
            return
        self._changes.mkdir(exist_ok=True)
        write_text(self._change_after(len(before.batches)), text)
        self._learnt, self._room, self._pages_are_behind = after, self._room - len(text), True

    def fold_changes(self) -> None:
        """Leave all of the state in state.json, with pages that show it."""
        if self._changes.exists():
            self._write_whole(self.load())

    def _write_whole(self, learnt: Learnt[State]) -> None:
        self._write_pages(learnt.state)
        state = self._adapter.dump_python(learnt.state, mode="json")
        text = _as_json({"format": FORMAT, "batches": learnt.batches, "state": state})
        write_text(self._whole, text)
        self._learnt, self._room = learnt, len(text)
        self._remove_changes()

    def _remove_changes(self) -> None:
        if self._changes.exists():
            shutil.rmtree(self._changes)

    def _write_pages(self, state: State) -> None:
        folder, pages = self._folder, self._describe(state)
        for path in folder.rglob("*.md"):
            if path.relative_to(folder).as_posix() not in pages:
                path.unlink()
        for name, text in pages.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        self._pages_are_behind = False

    def close(self) -> None:
        """It leaves the state's files alone, since by now another command may have taken up the run."""
        if self._pages_are_behind:
            self._write_pages(self.load().state)
        self._learnt = None


def _as_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value) + "\n"
