"""The `fenced` filter, which marks stored text off, and keeps it from passing for the prompt's structure."""

import re

from jitmem.support.hashing import digest

_CONTROL_TOKEN = re.compile(
    r"""
    <(?= [|\uff5c]                                      # ChatML, Llama 3, gpt-oss and DeepSeek
       | \s*+/?\s*+memory                               # The fence itself
       | /?[a-z]++[_:|][\w:]*+\|?> | /?[a-z]++\|>       # <start_of_turn>, <tool_call> and <turn|>
       | /?(?:s|sys|think|bos|eos|pad|unk|sop|eop|tools|system|user|assistant)> )
    | \[(?= /?(?-i:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]++|CALL_ID|ARGS|THINK|gMASK)\] )  # Mistral
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ESCAPED = {"<": "&lt;", "[": "&#91;"}


def _escaped(opener: re.Match[str]) -> str:
    return _ESCAPED[opener[0]]


def fenced(text: str) -> str:
    """The tags hold a hash of the text, so not even a look-alike of the closing one can be written in it."""
    inside = _CONTROL_TOKEN.sub(_escaped, text.strip())
    tag = f"memory-{digest(inside)[:12]}"
    return f"<{tag}>\n{inside}\n</{tag}>\n"
