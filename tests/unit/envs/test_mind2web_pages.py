"""Pruning, printing and reducing a page."""

import random

import pytest

from jitmem.envs.mind2web.pages import Page


def random_page(draws):
    """Wide and deep enough to pass each limit of the pruning. A few elements have no id."""
    ids = []

    def element(depth):
        attributes = draws.choice(["", "", ' title="a &quot;b&quot;&#10;c"', ' role="none"'])
        if draws.random() < 0.95:
            ids.append(str(len(ids)))
            attributes += f' backend_node_id="{ids[-1]}"'
        width = draws.choice([0, 1, 1, 1, 2, 12]) if depth < 10 and len(ids) < 400 else 0
        children = [element(depth + 1) for _ in range(width if depth else 9)]
        if draws.random() < 0.4:
            text = f'<text backend_node_id="t{draws.random()}">word &amp;lt; {len(ids)}</text>'
            children.insert(draws.randint(0, len(children)), text)
        return f"<div{attributes}>{draws.choice(['', ' '])}{''.join(children)}</div>{draws.choice(['', ' '])}"

    return element(0), ids


@pytest.mark.parametrize("seed", range(10))
def test_a_reduced_page_prints_as_the_whole_one(seed):
    draws = random.Random(seed)
    xml, ids = random_page(draws)
    whole, best = Page(xml), draws.sample(ids, 8)
    smaller = whole.reduced(best)
    assert smaller.count("<div") < xml.count("<div")
    for count in [1, 1, 2, 3, 5, 5]:
        candidates = draws.sample(best, count)
        assert Page(smaller).prune(candidates) == whole.prune(candidates)


def test_a_candidate_keeps_fifty_descendants_down_to_six_levels():
    wide = "".join(f'<b backend_node_id="w{number}" title="w{number}"/>' for number in range(60))
    deep = "".join(f'<i backend_node_id="d{number}" title="d{number}">' for number in range(8)) + "</i>" * 8
    page = Page(
        f'<html backend_node_id="0"><p backend_node_id="1">{wide}</p><p backend_node_id="2">{deep}</p></html>'
    )
    text = page.prune(["1", "2"]).text
    assert text.count("<b ") == 50
    assert text.count("<i ") == 6


def test_an_entity_is_never_read(tmp_path):
    (tmp_path / "mine.txt").write_text("private")
    xml = f'<!DOCTYPE html [<!ENTITY mine SYSTEM "{(tmp_path / "mine.txt").as_uri()}">]><html>&mine;</html>'
    with pytest.raises(ValueError, match="DOCTYPE"):
        Page(xml)
