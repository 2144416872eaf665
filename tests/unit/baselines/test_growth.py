"""A rival's work grows in step with what it learns. These tests count work, and time nothing."""

import asyncio
import os
from pathlib import Path

import pytest

from jitmem.baselines import corpus
from jitmem.runs.pool import learn_pool
from tests.support.scripted_rivals import RIVALS, worker

# A merge has G-Memory's writer rewrite every insight, which is the method's own square.
SETTINGS = {
    "gmemory": ["memory.options={merge_every: 1000, insight_rounds: 1}"],
    "ace": ["memory.budget=900"],
}


@pytest.mark.parametrize("name", RIVALS)
def test_what_is_learnt_from_a_pool_is_written_and_indexed_only_a_few_times(name, monkeypatch):
    written, indexed = [], []
    write_text, replace, add = Path.write_text, os.replace, corpus.WordCorpus._add

    def write_page(path, text, **named):
        written.append(len(text))
        return write_text(path, text, **named)

    def put_in_place(partial, path):
        written.append(Path(partial).stat().st_size)
        replace(partial, path)

    def index(self, text):
        indexed.append(text)
        add(self, text)

    monkeypatch.setattr(Path, "write_text", write_page)
    monkeypatch.setattr(Path, "replace", put_in_place)
    monkeypatch.setattr(corpus.WordCorpus, "_add", index)
    method = worker.build(name, Path("state"), worker.ScriptedWriter(), SETTINGS.get(name, []))
    episodes = [worker.episode(number) for number in range(120)]
    asyncio.run(learn_pool(method, episodes, 2))
    for played in episodes[:2]:
        asyncio.run(method.recall(played.trajectory.task))
    method.close()

    kept = sum(path.stat().st_size for path in Path("state").rglob("*") if path.suffix in (".json", ".md"))
    assert kept > 20_000
    # Writing everything after each of the 60 batches would come to 30 times.
    assert kept < sum(written) < 7 * kept
    # A text may be in two indexes: one to rank by, and one to cluster by.
    assert len(indexed) <= 2 * len(set(indexed))
