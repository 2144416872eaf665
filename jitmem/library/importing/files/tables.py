"""The rows of a CSV or TSV file, without the titles, units and totals that a spreadsheet puts around them."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import zip_longest

from jitmem.library.importing.files.log_file import DAMAGED_TEXT, UNDECODED, LogEntry, LogFile
from jitmem.library.importing.files.rows import EPISODE_KEYS
from jitmem.library.importing.files.shapes import TURNS_KEYS
from jitmem.library.importing.formats.messages import ACTION_KEYS, CONTENT_KEYS, ROLE_KEYS
from jitmem.library.importing.formats.outcomes import meaning
from jitmem.library.importing.formats.values import MAX_CHARACTERS, TOO_LARGE
from jitmem.support.names import folded

_MOST_TITLE_LINES = 20
_TEXT_COLUMNS = frozenset((*ROLE_KEYS, *CONTENT_KEYS, *ACTION_KEYS, *TURNS_KEYS, "observation", "task"))
_RULE = re.compile(r"[-=_:+]{3,}")
_TOTAL_WORDS = r"(?:\S+ )?(?:sub-?)?total[se]?|sum|summe|gesamt|average|avg|mean|count|итого|合計|合计|总计"
_TOTAL = re.compile(rf"(?:{_TOTAL_WORDS})\W*(?:\(.*\))?", re.IGNORECASE)
_FIGURE = re.compile(r"\D{0,4}\d[\d\s.,:'/]*\D{0,12}|\W*|n/a", re.IGNORECASE)
_NO_VALUE = re.compile(r"\W*|n/a", re.IGNORECASE)
_UNIT = re.compile(r"\W*|[(\[].{1,14}[)\]]|n/a|id|text|str|string|json|int|integer|number", re.IGNORECASE)
_UNIT_NAME = re.compile(r"\D{1,20}|0 ?(?:[-/]|or|to) ?\d+")


class _Lines:
    """Feeds lines to the csv module, and can give again those that a row with a stray quote took in."""

    def __init__(self, log: LogFile) -> None:
        self._log = log
        self._again: deque[str] = deque()
        self._of_this_row: list[str] = []
        self._may_give_again = True
        self.number = log.line
        """That of the next line."""

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else self._log.read_line()
        if line == "":
            raise StopIteration
        self.number += 1
        if line is None:
            self._may_give_again = False
            raise csv.Error(TOO_LARGE)
        self._of_this_row.append(line)
        return line

    def are_left(self) -> bool:
        return bool(self._again or self._log.fill(1))

    def start_row(self) -> None:
        self._of_this_row.clear()
        # No line is given a third time, or a file full of stray quotes would take quadratic time.
        self._may_give_again = not self._again

    def give_again(self) -> None:
        """Go back to the row's second line."""
        if self._may_give_again:
            self._again.extend(self._of_this_row[1:])
            self.number -= len(self._again)

    def ended_in_mid_line(self) -> bool:
        return not self.are_left() and not self._of_this_row[-1].endswith("\n")


def _is_header(line: str) -> bool:
    names = {folded(cell.strip('" ')) for cell in re.split("[,;\t|]", line)}
    return len(names) > 1 and not names.isdisjoint((*ROLE_KEYS, *ACTION_KEYS, "messages", "task"))


def _pass_titles(log: LogFile) -> str:
    """Move to the header, and return its delimiter."""
    top = log.peek(2**16).split("\n")[:_MOST_TITLE_LINES]
    titles = next((number for number, line in enumerate(top) if _is_header(line)), 0)
    for _ in range(titles):
        log.read_line()
    return max(",;\t|", key=top[titles].count)


def _is_total(cells: list[tuple[str, str]]) -> bool:
    """A label such as "Total", then figures, and none of them where a message or a step would stand."""
    (column, label), *others = cells
    if not _TOTAL.fullmatch(label):
        return False
    if column in (*ACTION_KEYS, *CONTENT_KEYS) and not (others and label.lower().startswith("total")):
        return False  # "sum" may well be an action.
    return all((_NO_VALUE if name in _TEXT_COLUMNS else _FIGURE).fullmatch(cell) for name, cell in others)


def _is_units(cells: list[tuple[str, str]]) -> bool:
    """Only marks such as "-" or "(text)" where an episode would stand, and short words elsewhere."""
    for name, cell in cells:
        is_free = name not in _TEXT_COLUMNS and name not in (*EPISODE_KEYS, "id")
        if not (_UNIT.fullmatch(cell) or (is_free and _UNIT_NAME.fullmatch(cell) and meaning(cell) is None)):
            return False
    return True


def _besides_the_data(names: list[str], cells: list[str], *, is_first: bool) -> str | None:
    """What a row holds, if that is no message, step or episode."""
    filled = [(name, cell) for name, cell in zip(names, cells, strict=False) if cell]
    if not filled:
        return None
    if _is_total(filled):
        return "totals"
    if is_first and not _TEXT_COLUMNS.isdisjoint(names) and _is_units(filled):
        return "units"
    return None


def csv_rows(log: LogFile, guess: Callable[[str], None]) -> Iterator[LogEntry]:
    """`guess` is told of the rows that were left out."""
    delimiter = _pass_titles(log)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    lines = _Lines(log)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    header: list[str] = []
    names: list[str] = []
    is_first, follows_damage = True, False
    left_out: dict[str, list[int]] = {}
    while lines.are_left():
        line = lines.number
        lines.start_row()
        try:
            cells = next(reader)
        except csv.Error as error:
            lines.give_again()
            extent = f" Lines {line} to {lines.number - 1} were not read." if lines.number > line + 1 else ""
            yield LogEntry(line, problem=f"This row is not valid CSV, or is cut off ({error}).{extent}")
            follows_damage = True
            continue
        trimmed = [cell.strip() for cell in cells]
        if trimmed == header or _is_blank(trimmed):
            continue
        if not header:
            header, names = trimmed, list(map(folded, trimmed))
            continue
        # A short row lacks its empty cells. But it may also be cut off, or be the rest of a damaged cell.
        is_short = len(cells) < len(header) and (follows_damage or not lines.are_left())
        if kind := _besides_the_data(names, trimmed, is_first=is_first):
            left_out.setdefault(kind, []).append(line)
        elif any(UNDECODED in cell for cell in cells):
            yield LogEntry(line, problem=DAMAGED_TEXT)
        elif is_short or any(cells[len(header) :]):
            yield LogEntry(line, problem=f"This row has {len(cells)} cells, and the header {len(header)}.")
        elif log.damage and lines.ended_in_mid_line():
            yield LogEntry(line, problem="This row is cut off.")
        else:
            follows_damage = False
            yield LogEntry(
                line, {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name}
            )
        is_first = False
    for kind, numbers in left_out.items():
        more = f", and {len(numbers) - 1} later ones" if len(numbers) > 1 else ""
        guess(f"A row of {kind} was left out ({log.path.name}, line {numbers[0]}{more}).")


def _is_blank(cells: list[str]) -> bool:
    """An empty row, a rule drawn across the table, or the end of a code fence."""
    if not any(cells):
        return True
    is_fence = cells == ["```"]
    return is_fence or (len(cells) > 1 and all(map(_RULE.fullmatch, cells)))
