"""The issue within the instructions that coding agents get for SWE-bench and its like."""

_FENCES = (
    ("<pr_description>\n", "</pr_description>"),
    ("<issue_description>\n", "</issue_description>"),
    ("ISSUE:\n", "\nINSTRUCTIONS:"),
)


def issue_in(prompt: str) -> str:
    """The whole prompt, if no issue is fenced off in it."""
    for start, end in _FENCES:
        issue, found, _ = prompt.partition(start)[2].rpartition(end)
        if found and issue.strip():
            return issue.strip()
    return prompt
