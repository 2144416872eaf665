"""The code that BigCodeBench's official rules take from a reply, with their quirks. Nothing here runs it.

What parses depends on the version of Python, so the tests' interpreter runs this file as a script, with the
reply on its standard input. It may therefore use only the standard library of Python 3.10.
"""

import ast
import sys
from itertools import accumulate

MOST_PARSED = 10_000_000
"""Characters. After so much parsing, the search for code ends with the best that it has found."""

_FIRST_LOOK = 60
_MAY_CLOSE_LATER = ("never closed", "triple-quoted")


class _Runs:
    """Finds runs of consecutive lines that parse, without trying every first and last line."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._filled_before = [0, *accumulate(bool(line.strip()) for line in lines)]
        self._parsed = 0

    def _filled(self, start: int, end: int) -> int:
        return self._filled_before[end] - self._filled_before[start]

    def _parse(self, start: int, end: int) -> ast.Module | SyntaxError:
        text = "\n".join(self._lines[start:end])
        if end - start > _FIRST_LOOK:  # Short attempts add up only in step with the reply's length.
            self._parsed += len(text)
        try:
            return ast.parse(text, feature_version=(3, 10))
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError):  # A null byte, or nesting that is too deep.
            return SyntaxError("")

    def _furthest_end(self, start: int) -> int:
        """Looks at a few lines and then at more, so that a long reply is seldom parsed to its end."""
        line = self._lines[start]
        if line.startswith((" ", "\t")) and line.lstrip()[:1] not in ("", "#", "\\"):
            return start
        count = _FIRST_LOOK
        while start + count < len(self._lines):
            error = self._parse(start, start + count)
            # An error near the last line, or an open bracket or string, may be due only to the cut.
            if isinstance(error, SyntaxError) and not any(words in error.msg for words in _MAY_CLOSE_LATER):
                before = (error.lineno or count) - 1
                if before < count // 2:
                    return start + before
            count *= 4
        return len(self._lines)

    def _longest_from(self, start: int, to_beat: int) -> tuple[int, ast.Module] | None:
        """No run can include the line of an error, so each attempt ends before the last one's error."""
        end = self._furthest_end(start)
        while end - start >= 2 and self._filled(start, end) > to_beat and self._parsed < MOST_PARSED:
            parsed = self._parse(start, end)
            if isinstance(parsed, ast.Module):
                return end, parsed
            end = min(end, start + (parsed.lineno or end)) - 1
        return None

    def longest(self) -> list[str]:
        """Of two lines or more, the run with the most that are not blank. With none, the first line."""
        best, most = (0, 1), 0
        # A run from a later statement of a known run would end where that one does.
        statement_starts: set[int] = set()
        for start in range(len(self._lines)):
            if self._filled(start, len(self._lines)) <= most or self._parsed >= MOST_PARSED:
                break
            if start in statement_starts:
                continue
            if found := self._longest_from(start, most):
                end, module = found
                statement_starts |= {start + node.lineno - 1 for node in module.body if not node.col_offset}
                best, most = (start, end), self._filled(start, end)
        return self._lines[best[0] : best[1]]


def _defined_name(statement: ast.stmt) -> str | None:
    """None for all that the rules drop, such as a decorated function, a `try` block or `a, b = 1, 2`."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return None if statement.decorator_list else statement.name
    if isinstance(statement, ast.Assign):
        is_chain = len(statement.targets) > 1
        sides = [statement.targets[0]] if is_chain else [statement.targets[0], statement.value]
    elif isinstance(statement, ast.AnnAssign):
        sides = [statement.target, statement.value or statement.target]
    else:
        return None
    # So `a.b = c` counts as a definition of c.
    return next((side.id for side in sides if isinstance(side, ast.Name)), None)


def _identifiers(statement: ast.stmt) -> set[str]:
    """Those of attributes, parameters and keywords too."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant):
            continue
        for _, field in ast.iter_fields(node):
            for value in field if isinstance(field, list) else [field]:
                if isinstance(value, str):
                    names.update(value.split("."))
    return names


def _needed_definitions(module: ast.Module, entry_point: str) -> list[ast.stmt]:
    """In source order, the first definition of each name that the entry point reaches."""
    definitions: dict[str, ast.stmt] = {}
    for statement in module.body:
        if name := _defined_name(statement):
            definitions.setdefault(name, statement)
    reached, waiting = {entry_point}, [entry_point]
    while waiting:
        if definition := definitions.get(waiting.pop()):
            new = _identifiers(definition) - reached
            reached |= new
            waiting += new
    return [statement for name, statement in definitions.items() if name in reached]


def _is_import(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module != "__future__"
    return isinstance(statement, ast.Import)


def _depth(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())


def _source(statement: ast.stmt, lines: list[str]) -> str:
    """A function or a class keeps the comments at the end of its body."""
    end = statement.end_lineno or statement.lineno
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        body_depth = _depth(lines[statement.body[0].lineno - 1])
        for number in range(end, len(lines)):
            line = lines[number]
            if line.strip():
                if not line.lstrip().startswith("#") or not 0 < body_depth <= _depth(line):
                    break
                end = number + 1
        text = "\n".join(lines[statement.lineno - 1 : end])
        return text if "#" in lines[end - 1] else text.rstrip()
    own = [line.encode() for line in lines[statement.lineno - 1 : end]]  # Columns count bytes.
    own[-1] = own[-1][: statement.end_col_offset]
    return b"\n".join(own)[statement.col_offset :].decode()


def _without_trailing_use(code: str, entry_point: str) -> str:
    """Cut from the first line that names the entry point, among those after the last that a space indents."""
    lines = code.split("\n")
    cut = len(lines)
    for number in reversed(range(len(lines))):
        if lines[number].startswith(" "):
            break
        if entry_point in lines[number]:
            cut = number
    return "\n".join(lines[:cut])


def extract_code(reply: str, entry_point: str) -> str:
    """The imports of the longest run of lines that parses, and then all that the entry point needs of it."""
    reply = reply.replace("\r\n", "\n").replace("\r", "\n")
    run = _Runs(reply.strip().split("\n")).longest()
    try:
        module = ast.parse("\n".join(run))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        module = ast.parse("")  # No run parsed, and nor does the first line, which stands in for one.
    kept = [*filter(_is_import, module.body), *_needed_definitions(module, entry_point)]
    code = _without_trailing_use("\n".join(_source(statement, run) for statement in kept), entry_point)
    return code.strip() or "\n".join(_Runs(reply.split("\n")).longest()).rstrip()


if __name__ == "__main__":
    sys.stdout.buffer.write(extract_code(sys.stdin.buffer.read().decode(), sys.argv[1]).encode())
