"""The terms that BM25 matches in a text, in any script."""

import re
import unicodedata
from functools import lru_cache

import regex

_ASCII_TERMS = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256)).lower()
_TYPOGRAPHY = re.compile("[\u2000-\u206f]")

_WORD = regex.compile(r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]*")
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
"""Each of these characters says enough to be a term."""
_IN_PAIRS = r"\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""Scripts that put no space between words, or between a word and its particles."""
_WHOLE = r"\p{Latin}\p{N}_"
_RUN = regex.compile(
    rf"(?P<alone>[{_ALONE}])|(?P<in_pairs>[{_IN_PAIRS}]+)|(?P<whole>[{_WHOLE}][{_WHOLE}\p{{M}}]*)"
    rf"|(?P<inflected>[^{_ALONE}{_IN_PAIRS}{_WHOLE}]+)"
)
_LETTER = regex.compile(r"\X")
# Vowel points, the hamza and the stretching stroke are written or left out at will. So is the dot of İ.
_OPTIONAL = regex.compile(r"(?V1)[\p{M}&&[\p{scx=Arabic}\p{scx=Hebrew}]]|\u0640|(?<=i)\u0307")
_SPELLINGS = str.maketrans("\u0629\u0649\u06cc\u06a9", "\u0647\u064a\u064a\u0643")
"""Arabic and Persian letters that are typed for each other: teh marbuta, alef maksura, yeh and kaf."""


def terms(text: str) -> list[str]:
    text = text if text.isascii() else _TYPOGRAPHY.sub(" ", text)
    if text.isascii():  # The same terms, several times faster.
        return text.encode().translate(_ASCII_TERMS).decode().split()
    return [term for word in _WORD.findall(text) for term in _terms_of_word(word)]


def overlap(left: set[str], right: set[str]) -> float:
    """The share of all their words that both have."""
    return len(left & right) / max(len(left | right), 1)


@lru_cache(maxsize=2**16)
def _terms_of_word(word: str) -> tuple[str, ...]:
    """Outside the Latin script, parts of a word count too, so that it is found with another ending."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    normal = unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed)).translate(_SPELLINGS)
    found = []
    for run in _RUN.finditer(normal):
        letters = _LETTER.findall(run[0])
        if run.lastgroup == "in_pairs":
            # A Korean word of one syllable is found at the start of a longer one.
            found += [letters[0], *_parts(letters, 2)]
        elif run.lastgroup == "inflected" and len(run[0]) > 3:
            found += [run[0], *_parts(list(run[0]), 3)]
        else:
            found.append(run[0])
    return tuple(found)


def _parts(letters: list[str], length: int) -> list[str]:
    return ["".join(letters[start : start + length]) for start in range(len(letters) - length + 1)]
