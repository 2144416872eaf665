"""A recorded page: reading it safely, pruning it to some candidates, and printing it as the authors do."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

NODE_ID = "backend_node_id"
_TEXT = "text"
"""The tag that holds a run of the page's text."""

_DESCENDANTS, _LEVELS, _SIBLINGS = 50, 6, 3
_WORDS_OF_A_NODE, _WORDS_OF_A_VALUE, _WORDS_OF_A_CHOICE, _LONGEST_WORD = 20, 5, 10, 14
_PRINTED_ATTRIBUTES = (
    "role",
    "aria_role",
    "type",
    "alt",
    "aria_description",
    "aria_label",
    "label",
    "title",
    "name",
    "text_value",
    "value",
    "placeholder",
    "input_checked",
    "input_value",
    "option_selected",
    "class",
)
_EMPTY_VALUES = {"hidden", "none", "presentation", "null", "undefined"}
_REPLACEMENTS = {
    '"': " ",
    "meta= ": "",
    "id= ": "id=",
    " >": ">",
    "&quot;": '"',
    "&amp;": "&",
    "&lt;": "<",
    "&gt;": ">",
    "&nbsp;": " ",
    "&ndash;": "-",
    "&rsquo;": "'",
    "&lsquo;": "'",
    "&ldquo;": '"',
    "&rdquo;": '"',
    "&#39;": "'",
    "&#40;": "(",
    "&#41;": ")",
}
"""They turn markup into the official print. The order matters, and they apply to the page's own words too."""


@dataclass(frozen=True)
class Choice:
    """One candidate of a pruned page."""

    node: str
    """Its id in the data."""
    text: str
    """The start of its print, which the multiple-choice protocol lists."""
    label: str
    """Its role and its words, in the form of the recorded actions."""


@dataclass(frozen=True)
class PrunedPage:
    """What the executor is shown of a page."""

    text: str
    choices: tuple[Choice, ...]
    """In document order."""


class Page:
    """A parsed page. Making one raises ValueError for anything but plain XML."""

    def __init__(self, xml: str) -> None:
        # Entities, which can read files or grow without end, can be declared nowhere else.
        if "<!DOCTYPE" in xml:
            raise ValueError("it has a DOCTYPE")
        try:
            self._root = ElementTree.fromstring(xml)
        except ElementTree.ParseError as error:
            raise ValueError(f"it is not XML: {error}") from None
        self._parents = {child: parent for parent in self._root.iter() for child in parent}
        self._by_id: dict[str, Element] = {}
        for node in self._root.iter():
            if node.tag != _TEXT:
                self._by_id.setdefault(_id_of(node), node)

    def __contains__(self, node_id: str) -> bool:
        return node_id in self._by_id

    def find(self, attribute: str, value: str) -> str | None:
        """The id of the first element that has this attribute."""
        return next((node.get(NODE_ID) for node in self._root.iter() if node.get(attribute) == value), None)

    def reduced(self, candidates: Iterable[str]) -> str:
        """The XML of a smaller page, which prunes as this one does for any few of these candidates."""
        return ElementTree.tostring(_copy(self._root, self._ids_around(candidates)), encoding="unicode")

    def prune(self, candidates: Collection[str], *, real_ids: bool = False) -> PrunedPage:
        """Candidates are numbered from 0, unless they are to show their `real_ids`."""
        root = self._pruned_tree(candidates)
        nodes = [node for node in root.iter() if NODE_ID in node.attrib]
        ids = dict.fromkeys(map(_id_of, nodes))
        shown = {node_id: node_id if real_ids else str(number) for number, node_id in enumerate(ids)}
        choices = (
            Choice(_id_of(node), _first_words(_print(node, shown), _WORDS_OF_A_CHOICE), _label(node))
            for node in nodes
        )
        return PrunedPage(_print(root, shown), tuple(choices))

    def print_element(self, node_id: str) -> str:
        """One element with its real id, and without the page around it."""
        nodes = self._pruned_tree([node_id]).iter()
        return _print(next(node for node in nodes if _id_of(node) == node_id), {node_id: node_id})

    def _pruned_tree(self, candidates: Collection[str]) -> Element:
        root = _copy(self._root, self._ids_around(candidates))
        for node in root.iter():
            if node.tag == _TEXT or _id_of(node) not in candidates:
                node.attrib.pop(NODE_ID, None)
        _splice_wrappers(root)
        return root

    def _ids_around(self, candidates: Iterable[str]) -> set[str]:
        """Nodes are kept by id. So where one has none, all those with none are kept, as officially."""
        kept: list[Element] = []
        for candidate in candidates:
            node = self._by_id[candidate]
            kept += [node, *islice(_descendants(node, _LEVELS), _DESCENDANTS)]
            if node in self._parents:
                siblings = [sibling for sibling in self._parents[node] if sibling.tag != _TEXT]
                place = siblings.index(node)
                kept += siblings[max(place - _SIBLINGS, 0) : place + _SIBLINGS + 1]
            while node in self._parents:
                node = self._parents[node]
                kept.append(node)
        return set(map(_id_of, kept))


def _id_of(node: Element) -> str:
    return node.get(NODE_ID, "")


def _descendants(node: Element, levels: int) -> Iterator[Element]:
    for child in node:
        yield child
        if levels > 1:
            yield from _descendants(child, levels - 1)


def _copy(node: Element, kept: set[str]) -> Element:
    copy = Element(node.tag, node.attrib)
    copy.text, copy.tail = node.text, node.tail
    copy.extend([_copy(child, kept) for child in node if child.tag == _TEXT or _id_of(child) in kept])
    return copy


def _splice_wrappers(node: Element) -> None:
    """From the leaves up, an element that says nothing gives its place to its only child, if it has one."""
    children: list[Element] = []
    for child in node:
        _splice_wrappers(child)
        says_something = child.attrib or child.tag == _TEXT or child.find(_TEXT) is not None
        children += [child] if says_something or len(child) > 1 else list(child)
    node[:] = children


def _first_words(text: str | None, count: int) -> str:
    return " ".join((text or "").split()[:count])


def _attribute_words(node: Element) -> str:
    values = []
    for name in _PRINTED_ATTRIBUTES:
        value = node.get(name, "").lower()
        if value not in _EMPTY_VALUES and not value.startswith("http"):
            words = [word for word in value.split() if len(word) <= _LONGEST_WORD]
            values.append(" ".join(words[:_WORDS_OF_A_VALUE]))
    return _first_words(" ".join(dict.fromkeys(values)), _WORDS_OF_A_NODE)


def _markup(node: Element, shown_ids: Mapping[str, str]) -> str:
    tail = escape(node.tail or "")
    if node.tag == _TEXT:
        return escape(_first_words(node.text, _WORDS_OF_A_NODE)) + tail
    start = node.tag
    if NODE_ID in node.attrib:
        start += f' id="{shown_ids[_id_of(node)]}"'
    if words := escape(_attribute_words(node), {'"': "&quot;"}):
        start += f' meta="{words}"'
    if not (node.text or len(node)):
        return f"<{start}/>{tail}"
    inside = "".join([_markup(child, shown_ids) for child in node])
    return f"<{start}>{escape(node.text or '')}{inside}</{node.tag}>{tail}"


def _print(node: Element, shown_ids: Mapping[str, str]) -> str:
    text = _markup(node, shown_ids)
    for old, new in _REPLACEMENTS.items():
        text = text.replace(old, new)
    return " ".join(text.split())


def _label(node: Element) -> str:
    words = " ".join(node.itertext()).strip() or " ".join(map(_attribute_words, node.iter()))
    return f"[{node.get('role') or node.tag}]  {_first_words(words, _WORDS_OF_A_CHOICE)}"
