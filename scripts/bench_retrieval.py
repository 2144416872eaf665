"""The cost of adding one record and then searching, for our BM25 and for three libraries.

python scripts/bench_retrieval.py --data DIR

The texts are ALFWorld's training tasks, drawn with replacement. Every index is in memory.
"""

import argparse
import random
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import bm25s
import tantivy

import jitmem.envs
from jitmem.memory.retrievers import BM25
from jitmem.memory.terms import terms

AddThenSearch = Callable[[str], object]


def ours(texts: list[str]) -> AddThenSearch:
    index = BM25()
    index.add(texts)

    def run(text: str) -> object:
        index.add([text])
        return index.scores(text).argpartition(-3)[-3:]

    return run


def with_fts5(texts: list[str]) -> AddThenSearch:
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE tasks USING fts5(text)")
    db.executemany("INSERT INTO tasks VALUES (?)", [(text,) for text in texts])

    def run(text: str) -> object:
        db.execute("INSERT INTO tasks VALUES (?)", (text,))
        query = "SELECT rowid FROM tasks WHERE tasks MATCH ? ORDER BY rank LIMIT 3"
        return db.execute(query, (" OR ".join(terms(text)),)).fetchall()

    return run


def with_tantivy(texts: list[str]) -> AddThenSearch:
    index = tantivy.Index(tantivy.SchemaBuilder().add_text_field("text").build())
    writer = index.writer(num_threads=1)
    for text in texts:
        writer.add_document(tantivy.Document(text=text))
    writer.commit()

    def run(text: str) -> object:
        writer.add_document(tantivy.Document(text=text))
        writer.commit()
        index.reload()
        return index.searcher().search(index.parse_query(" ".join(terms(text)), ["text"]), 3)

    return run


def with_bm25s(texts: list[str]) -> AddThenSearch:
    corpus = [terms(text) for text in texts]

    def run(text: str) -> object:
        corpus.append(terms(text))
        index = bm25s.BM25()
        index.index(corpus, show_progress=False)
        return index.get_scores(terms(text)).argpartition(-3)[-3:]

    return run


RETRIEVERS = {"ours": ours, "tantivy": with_tantivy, "fts5": with_fts5, "bm25s": with_bm25s}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds json_2.1.1")
    tasks = jitmem.envs.load("alfworld", data=parser.parse_args().data).tasks("train")
    sentences, rng = [task.description or "" for task in tasks], random.Random(0)
    for size in (3_000, 100_000):
        texts, queries, times = rng.choices(sentences, k=size), rng.sample(sentences, 15), {}
        for name, make in RETRIEVERS.items():
            run, taken = make(texts), []
            for query in queries:
                start = time.perf_counter()
                run(query)
                taken.append(1000 * (time.perf_counter() - start))
            times[name] = median(taken)
        print(
            size,
            *(f"{name} {ms:.2f} ms ({ms / times['ours']:.1f}x)" for name, ms in times.items()),
            sep=" | ",
        )
