"""A patch leads from one state to the next, and holds only what changed."""

import json
from dataclasses import asdict, dataclass, field, replace

from hypothesis import given
from hypothesis import strategies as st

from jitmem.baselines.patches import Identified, patch_between, patched, working_copy


@dataclass(frozen=True)
class Entry(Identified):
    """With a list that grows, as an entry's sources do."""

    notes: list[str]


@dataclass
class State:
    """Each kind of part that a rival's state has."""

    listed: list[Entry] = field(default_factory=list)
    named: dict[str, Entry] = field(default_factory=dict)
    count: int = 0


NAMES = st.sampled_from(["value", "fields", "keys", "items", "keep"])
ACTIONS = st.sampled_from(["add", "note", "delete", "move", "reverse"])


def change(state, action, name):
    state.count += 1
    old = state.named.get(name)
    place = next((place for place, entry in enumerate(state.listed) if entry.id == name), None)
    if old is None:
        state.named[name] = Entry(name, [])
        state.listed.insert(state.count % 3, state.named[name])
    elif action == "note":
        state.named[name] = state.listed[place] = replace(old, notes=[*old.notes, f"note {state.count}"])
    elif action == "delete":
        del state.named[name], state.listed[place]
    elif action == "move":
        state.named[name] = state.named.pop(name)
        state.listed.append(state.listed.pop(place))
    elif action == "reverse":
        state.listed.reverse()


@given(st.lists(st.lists(st.tuples(ACTIONS, NAMES), max_size=6), max_size=6))
def test_patches_rebuild_every_state_with_its_order(batches):
    state, stored = State(), asdict(State())
    for batch in batches:
        before, state = state, working_copy(state)
        for action, name in batch:
            change(state, action, name)
        stored = patched(stored, json.loads(json.dumps(patch_between(before, state))))
        assert json.dumps(stored) == json.dumps(asdict(state))


def test_a_patch_repeats_neither_the_other_entries_nor_the_rest_of_a_changed_one():
    entries = [Entry(str(number), [f"old {note}" for note in range(50)]) for number in range(1000)]
    before = State(entries, {entry.id: entry for entry in entries})
    after = working_copy(before)
    for action, name in [("delete", "3"), ("note", "500"), ("move", "500"), ("add", "new")]:
        change(after, action, name)
    text = json.dumps(patch_between(before, after))
    assert "old" not in text
    assert len(text) < 1000
