"""Any text as LaTeX that prints it, and that pdflatex compiles with no package."""

import re
import unicodedata

from jitmem.support.terminal import one_line, printable

_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "  # noqa: SIM905
        "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega".split(),
        strict=True,
    )
)
_MATHS = _GREEK | {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "µ": "mu"}
_SPELT = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"$\\{name}$" for character, name in _MATHS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{`}",  # After ! or ?, it would turn that mark upside down.
    "[": "{[}",  # At the start of a row, it would be an argument of the \\ before it.
    "*": "{*}",
}
_IN_EVERY_FONT = set("ßæÆœŒøØłŁı¡¿–—‘’“”…")  # noqa: RUF001
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327")
_ACCENT_COMMANDS = dict(zip(sorted(_ACCENTS), "`'^~=u.\"rHvdc", strict=True))
_LIGATURE = re.compile(r"([-',])(?=\1)")
"""Doubled, these would print as one dash or quotation mark."""


def escape(text: str) -> str:
    """A character that LaTeX's standard fonts lack is spelt by its code point, as [U+8A18]."""
    composed = unicodedata.normalize("NFC", printable(one_line(text)))
    return _LIGATURE.sub(r"\1{}", "".join(map(_character, composed)))


def _character(character: str) -> str:
    if character in _SPELT:
        return _SPELT[character]
    if character.isascii() or character in _IN_EVERY_FONT:
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        command = _ACCENT_COMMANDS[accents[0]]
        # An accent above an i takes the place of its dot.
        letter = r"\i" if letter == "i" and command not in "dc" else letter
        return f"\\{command}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"
