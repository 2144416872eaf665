"""Damage to a JSON log costs the damaged record alone, and whatever was not read is reported."""

import json
import random
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from jitmem.library.importing.files.choosing import read_file
from jitmem.library.importing.hints import Hints
from tests.support.logs import chat, episodes


class Layout(NamedTuple):
    """The text before, between and after the records, and the records' own indentation."""

    start: str
    separator: str
    end: str
    indent: int | None = None

    def write(self, texts):
        return self.start + self.separator.join(texts) + self.end

    def texts(self, records):
        margin = self.separator.rpartition("\n")[2]
        return [json.dumps(record, indent=self.indent).replace("\n", f"\n{margin}") for record in records]


LAYOUTS = {
    "one line": Layout("[", ", ", "]"),
    "a line each": Layout("[\n", ",\n", "\n]"),
    "indented": Layout("[\n  ", ",\n  ", "\n]", 2),
    "not indented": Layout("[\n", ",\n", "\n]", 0),
    "wrapped": Layout('{"version": 1, "data": [', ", ", '], "count": 6}'),
    "wrapped and indented": Layout('{\n  "runs": [\n    ', ",\n    ", "\n  ]\n}", 2),
    "documents": Layout("", "\n", "\n", 2),
    "lines": Layout("", "\n", "\n"),
}


def read(text, name="log.json"):
    """The values, and the problems."""
    Path(name).write_text(text)
    entries = list(read_file(Path(name), Hints(), [].append))
    values = [entry.value for entry in entries if not entry.problem]
    return values, [entry for entry in entries if entry.problem]


def tricky(number):
    """An episode that holds worked examples, brackets and JSON in its text, and a field that others lack."""
    examples = [{"id": 90 + index, **chat("an example", "go()")} for index in range(3)]
    fields = chat(f"task {number} }}]", json.dumps({"id": 7, **chat("quoted")}), success=False)
    return {"id": number, "few_shot": examples, **fields, **({"note": "x"} if number % 2 else {})}


def is_json(text):
    try:
        json.loads(re.sub(r",\s*([\]}])", r"\1", text), strict=False)
    except ValueError:
        return False
    return True


def mistyped(text, rng):
    """With one piece of punctuation lost, added or changed, so that it is no longer JSON."""
    while True:
        at = rng.choice([index for index, character in enumerate(text) if character in '{}[]":'])
        added = rng.choice(["", *'{}[]":x\\'])
        changed = text[:at] + added + text[at + rng.choice([0, 1]) :]
        if not is_json(changed):
            return changed


def is_reported(problems, text, start, end):
    """Whether the text between these positions lies in a part that was said not to be read."""

    def place(at):
        return text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)

    for entry in problems:
        _, has_span, span = entry.problem.rpartition(" from ")
        places = [tuple(map(int, pair)) for pair in re.findall(r"line (\d+), column (\d+)", span)]
        if has_span and places and places[0] <= place(start) and place(end) <= [*places, place(len(text))][1]:
            return True
        if not has_span and place(start)[0] == entry.line == place(end)[0]:
            return True
    return False


@pytest.mark.parametrize("name", LAYOUTS)
def test_after_any_slip_each_other_record_is_read_or_reported_and_none_is_made_up(name):
    layout, rng, records = LAYOUTS[name], random.Random(name), list(map(tricky, range(6)))
    lost = 0
    for _ in range(60):
        texts, victim = layout.texts(records), rng.randrange(6)
        texts[victim] = mistyped(texts[victim], rng)
        text = layout.write(texts)
        values, problems = read(text)
        assert problems or values == records, text
        assert [value for value in values if value not in records and "role" in str(value)] == [], text
        for index, record in enumerate(records):
            if index != victim and record not in values:
                lost += 1
                start = text.index(texts[index])
                assert is_reported(problems, text, start, start + len(texts[index])), text
    assert lost <= 10  # Of 300.


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("victim", [0, 2])
def test_a_record_that_is_cut_short_anywhere_never_swallows_the_next_unnoticed(name, victim):
    layout, records = LAYOUTS[name], episodes(5)
    texts = layout.texts(records)
    for end in [match.end() for match in re.finditer(r'[\[\]{}:]|"us', texts[victim])][:-1]:
        text = layout.write([*texts[:victim], texts[victim][:end], *texts[victim + 1 :]])
        values, problems = read(text)
        assert all(value in records for value in values), text
        assert values[-1] == records[-1], text
        following = texts[victim + 1]
        start = text.index(following)
        is_read = records[victim + 1] in values
        assert is_read or is_reported(problems, text, start, start + len(following)), text
        assert problems, text


@pytest.mark.parametrize("size", [10, 20_000])
def test_the_report_gives_the_columns_of_the_damaged_record_in_a_long_line(size):
    records = [chat(f"task {number}", "x" * size) for number in range(30)]
    texts = list(map(json.dumps, records))
    texts[20] = texts[20].replace('task 20"', "task 20")
    text = LAYOUTS["one line"].write(texts)
    values, [entry] = read(text)
    assert values == records[:20] + records[21:]
    start, end = text.index(texts[20]) + 1, text.index(texts[21]) + 1
    assert entry.problem.endswith(f"from line 1, column {start}, to line 1, column {end}, was not read.")


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [("log.jsonl", "[", "]"), ("log.json", '{"mine": [', "]}"), ("log.json", '{"a": {"n": 1, "b": [', "]}}")],
)
def test_an_array_is_recovered_whatever_its_file_or_its_wrapper_is_called(name, start, end):
    text = start + json.dumps(episodes(4))[1:-1].replace('order 2"', "order 2") + end
    values, problems = read(text, name)
    assert values == [episodes(4)[index] for index in (0, 1, 3)]
    assert len(problems) == 1


def test_a_wrapper_whose_first_record_lost_its_opening_bracket_gives_the_others():
    values, problems = read(json.dumps({"data": episodes(3)}).replace("[{", "[", 1))
    assert values == episodes(3)[1:]
    assert len(problems) == 1


def test_worked_examples_that_look_like_records_are_not_taken_from_a_damaged_one():
    examples = [chat("an example", "go()")] * 3
    records = [chat("first", "a()"), {"note": "OOPS", "examples": examples}, chat("last", "b()")]
    values, _ = read(json.dumps(records).replace('"OOPS"', "OOPS"))
    assert values == [records[0], records[2]]


def test_damage_to_the_last_record_takes_nothing_from_the_next_list_of_the_wrapper():
    text = json.dumps({"data": episodes(3), "few_shot": [chat("an example", "go()")] * 3})
    values, [entry] = read(text.replace('order 2"', "order 2"))
    assert values == episodes(2)
    assert "The rest of the file" in entry.problem


@pytest.mark.parametrize("message", ["first", "second"])
def test_a_damaged_message_costs_its_whole_episode_though_its_list_is_named_as_a_wrapper(message):
    turns = [{"from": "human", "value": "first"}, {"from": "gpt", "value": "second"}]
    damaged = json.dumps({"conversations": turns * 2}, indent=2).replace(f'{message}"', message, 1)
    values, problems = read(damaged + "\n" + json.dumps({"conversations": turns}, indent=2))
    assert values == [{"conversations": turns}]
    assert len(problems) == 1


def test_text_between_and_after_documents_is_reported_and_the_documents_are_read():
    first, second = (json.dumps(half, indent=1) for half in (episodes(4)[:2], episodes(4)[2:]))
    values, problems = read(f"{first}\nSaved 2 runs\n{second}\nDone")
    assert values == episodes(4)
    line = first.count("\n") + 2
    assert [entry.problem for entry in problems] == [
        f"This is not JSON. The text from line {line}, column 1, to line {line + 1}, column 1, was not read.",
        f"This is not JSON. The rest of the file, from line {2 * line}, column 1, was not read.",
    ]


@pytest.mark.parametrize("cut", [0, 5])
def test_episodes_beside_the_list_of_a_wrapper_are_reported(cut):
    text = json.dumps({"held_out": episodes(2), "few_shot": episodes(1), "data": episodes(3)})
    _, problems = read(text[: len(text) - cut])
    assert [entry.problem.split()[2] for entry in problems if "The field" in entry.problem] == ["held_out"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_comma_after_the_last_field_or_item_changes_nothing(name):
    layout, records = (
        LAYOUTS[name],
        [chat("keep ,] and ,} as they are", "x" * size) for size in (1, 90_000, 2)],
    )
    texts = [re.sub(r'(?<=["}\]])(?=\s*[\]}])', ",", text) for text in layout.texts(records)]
    assert read(layout.write(texts)) == (records, [])


def test_two_records_on_one_line_are_both_read():
    first, second, third = map(json.dumps, episodes(3))
    assert read(f"{first}{second}\n{third}\n", "log.jsonl") == (episodes(3), [])
