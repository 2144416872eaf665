"""Finding keys and common personal data in text: the "standard" redaction.

Kingfisher's rules find the keys. The patterns here only propose personal data, and phonenumbers, stdnum and
ipaddress decide. Each pattern is bounded, or starts only where a word does, so that its time is linear.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import kingfisher_sdk
import phonenumbers
from stdnum import iban, luhn
from stdnum.us import ssn


class Found(NamedTuple):
    """A stretch of text to take out."""

    start: int
    end: int
    kind: str


@dataclass(frozen=True)
class Recogniser:
    """A pattern whose first group is a candidate, and the check that the candidate must pass."""

    kind: str
    pattern: str
    is_valid: Callable[[str], bool] = bool
    open_ended: bool = False
    """The candidate may have run on into the next words, so it is also tried without them."""

    def find(self, text: str) -> Iterator[Found]:
        for match in re.finditer(self.pattern, text, re.ASCII | re.IGNORECASE):
            candidate = match[1]
            while candidate and not self.is_valid(candidate):
                candidate = candidate.rpartition(" ")[0] if self.open_ended else ""
            if candidate:
                yield Found(match.start(1), match.start(1) + len(candidate), self.kind)


def _is_email(text: str) -> bool:
    """A git remote and an image such as logo@2x.png only look like one."""
    return not re.search(r"^git@|@\dx\.\w+$", text)


def _is_international_phone(text: str) -> bool:
    try:
        reason = phonenumbers.is_possible_number_with_reason(phonenumbers.parse(text))
    except phonenumbers.NumberParseException:
        return False
    return reason == phonenumbers.ValidationResult.IS_POSSIBLE


def _has_a_phones_digits(text: str) -> bool:
    return 7 <= sum(map(str.isdigit, text)) <= 15


def _is_card(text: str) -> bool:
    digits = re.sub("[ -]", "", text)
    has_an_issuer = re.fullmatch(r"3[04678]\d{12,13}|(?:2[2-7]|35|[456]\d)\d{14}", digits)
    return bool(has_an_issuer and luhn.is_valid(digits))


def _is_iban(text: str) -> bool:
    return bool(iban.is_valid(text, check_country=False))


def _is_ip_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or address.is_reserved)


def _looks_random(text: str) -> bool:
    """Unlike the name of a variable, which is what mostly follows `password=` in code."""
    return not text.isdigit() and any(map(str.isdigit, text))


_LETTER = r"a-z0-9\u00c0-\u052f\u1e00-\u1eff"
"""Latin, Greek and Cyrillic. In a script with no spaces, an address would swallow its sentence."""
_MAILBOX = rf"{_LETTER}_.+\-"
_DOMAIN = rf"(?:[{_LETTER}\-]{{1,63}}+\.){{1,8}}(?!\d)[{_LETTER}]{{2,24}}"
_EMAIL = rf"(?<![{_MAILBOX}])([{_MAILBOX}]++(?:@|%40){_DOMAIN})"
_NUMBER_STARTS, _NUMBER_ENDS = r"(?<!\w)(?<!\d[.-])", r"(?!\w|[.-]\d)"
_CARD = r"\d{4}([ -]?)(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5})"
_SECRET_NAME = r"(?:passw(?:or)?d|secret|(?:api|access|secret|private|auth|refresh)[_-]?(?:key|token))"
_IS_SET_TO = r"""\\?["']? {0,3}[:=] {0,3}"""

_RECOGNISERS = (
    Recogniser("key", rf"""{_SECRET_NAME}{_IS_SET_TO}\\?["']([^\s"'\\][^\n"'\\]{{3,255}}+)\\?["']"""),
    Recogniser("key", rf"""{_SECRET_NAME}{_IS_SET_TO}([^\s"'\\&,;()\[\]{{}}]{{6,256}}+)""", _looks_random),
    Recogniser("key", r"\b(?:bearer|authorization: basic) ([\w.~+/=-]{16,}+)", _looks_random),
    Recogniser("email", _EMAIL, _is_email),
    # These two look ahead, so that a failed candidate does not hide a good one that overlaps it.
    Recogniser(
        "iban", r"\b(?=([a-z]{2}\d\d(?: ?[a-z\d]{4}){2,7}(?: ?[a-z\d]{1,3})?)\b)", _is_iban, open_ended=True
    ),
    Recogniser("card", rf"{_NUMBER_STARTS}(?=({_CARD}){_NUMBER_ENDS})", _is_card),
    Recogniser("ssn", rf"{_NUMBER_STARTS}(\d{{3}}-\d\d-\d{{4}}){_NUMBER_ENDS}", ssn.is_valid),
    Recogniser(
        "phone",
        r"(?<![\w+])(\+[1-9](?:[ .()-]{0,2}\d){6,16})(?!\d)",
        _is_international_phone,
        open_ended=True,
    ),
    Recogniser(
        "phone",
        rf"{_NUMBER_STARTS}((?:1[.-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{{3}}[.-]\d{{4}}){_NUMBER_ENDS}",
    ),
    Recogniser(
        "phone",
        r"""(?:phone|mobile|(?<![a-z])(?:tel|fax))(?:[ _]?number)?(?: is)?[\\"':= ]{1,8}"""
        r"(\(?\d(?:[ ./()-]{0,2}\d){6,16})(?!\w)",
        _has_a_phones_digits,
        open_ended=True,
    ),
    Recogniser("ip", r"(?<![\w.])(?<!==)(?<!version )((?:\d{1,3}\.){3}\d{1,3})(?!\w|\.\d)", _is_ip_address),
    Recogniser("ip", r"\b([23][\da-f]{3}:[\da-f]{1,4}(?:::?[\da-f]{1,4}){1,6})\b", _is_ip_address),
)
_PIECE, _LONGEST_KEY = 32_768, 16_384
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_AFTER_A_KEY = re.compile(rb"[,!?*&|<>()\[\]{}]|[.:](?![\w/])")


def _unescaped(escape: re.Match[str]) -> str:
    """As long as the escape, so that positions hold. In a tool's JSON, "\\n" must end a word."""
    character = chr(int(escape[0][2:] or "20", 16))
    return (" " if character.isascii() else character) * len(escape[0])


@cache
def key_scanner() -> kingfisher_sdk.Scanner:
    """It only scans. Kingfisher's Validator, which would try a key on its provider, is never made."""
    return kingfisher_sdk.Scanner(base64=False)


def _keys(text: str) -> Iterator[Found]:
    """A piece at a time, since the scanner's time can grow with the square of a text's length."""
    for offset in range(0, len(text), _PIECE):
        for start, end, kind in _keys_in_piece(text[offset : offset + _PIECE + _LONGEST_KEY]):
            yield Found(offset + start, offset + end, kind)


def _keys_in_piece(text: str) -> Iterator[Found]:
    # One byte for each character, so that the scanner's positions are the text's.
    as_written = text.replace("\0", " ").encode("ascii", errors="replace")
    # The rules are made for source code, and miss a key that a full stop or a bracket follows.
    for data in {as_written, _AFTER_A_KEY.sub(b" ", as_written)}:
        for finding in key_scanner().scan(data):
            if finding.visible or "secret" in finding.rule_id:
                yield Found(finding.location["start_offset"], finding.location["end_offset"], "key")


def redact_standard(text: str) -> str:
    """The text, with a word such as [email] in the place of each thing that was found."""
    readable = _ESCAPE.sub(_unescaped, text)
    found = list(_keys(readable))
    for recogniser in _RECOGNISERS:
        found += recogniser.find(readable)
    pieces, position = [], 0
    for start, end, kind in sorted(found):
        if start >= position:
            pieces += [text[position:start], f"[{kind}]"]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
