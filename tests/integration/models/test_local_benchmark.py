"""scripts/bench_local.py, on a tiny model."""

import pytest

from tests.support.helpers import script


@pytest.mark.slow
def test_every_engine_writes_the_same_number_of_greedy_tokens(tiny_model):
    arguments = ["--size=0.3", "--concurrency=1", "--peers", "continuous", "generate"]
    output = script("bench_local.py", f"--model={tiny_model}", *arguments)
    rows = [
        line.split("|") for line in output.splitlines() if line.startswith(("| jitmem", "| transformers"))
    ]
    written = [tuple(int(cell.rpartition(",")[2]) for cell in row[2:4]) for row in rows]
    assert written == [written[0]] * 4
    assert "| reading |" in output
