"""ReAct text: "> action" lines, or labelled thoughts, actions and observations."""

import re
from dataclasses import replace

from jitmem.models.thinking import split_thinking
from jitmem.types import Step

_THOUGHT = r"thought|think|thinking|reasoning|actionpath"
_SPACE = r"[ \xa0]?"
_LABEL = re.compile(
    rf"[ \t]{{0,8}}(?:>{_SPACE})?\*{{0,2}}(?:(?P<thought>{_THOUGHT})|(?P<input>action\sinput)"
    r"|(?P<action>action|act)|(?P<answer>final\sanswer)|(?P<observation>observation|obs))"
    rf"(?:{_SPACE}\d{{1,4}})?\*{{0,2}}:\*{{0,2}}",
    re.IGNORECASE,
)
ACTION_LINE = re.compile(
    rf"^[ \t]{{0,8}}(?:>{_SPACE}\S|\*{{0,2}}(?:action|act)(?:{_SPACE}\d{{1,4}})?\*{{0,2}}:)", re.I | re.M
)
_TAGGED = re.compile(r"<action>([^<]*)</action>", re.IGNORECASE)
_THINK_ACTION = re.compile(r"think ?[:\[]", re.IGNORECASE)


def _sections(text: str, *, arrows: bool) -> list[tuple[str, str]]:
    """Each stretch of the text, with its kind. With `arrows`, a line that starts with ">" is an action."""
    sections: list[tuple[str, list[str]]] = [("opening", [])]
    for line in text.split("\n"):
        label = _LABEL.match(line)
        has_arrow = arrows and line.lstrip().startswith(">")
        if label:
            sections.append((label.lastgroup or "", [line[label.end() :]]))
        elif has_arrow:
            sections.append(("action", [line.lstrip()[1:]]))
        else:
            sections[-1][1].append(line)
        if has_arrow:
            sections.append(("observation", []))
    return [(kind, "\n".join(lines).strip()) for kind, lines in sections]


def read_react(text: str) -> tuple[str, list[Step]]:
    """What came before the first thought or action, and the steps."""
    only_arrows = all(line.lstrip().startswith(">") for line in ACTION_LINE.findall(text))
    (_, opening), *sections = _sections(text, arrows=only_arrows)
    steps: list[Step] = []
    thoughts: list[str] = []
    for kind, said in sections:
        if not said:
            continue
        if kind == "thought" or (kind == "action" and _THINK_ACTION.match(said)):
            thoughts.append(said)
        elif kind in ("action", "answer"):
            steps.append(Step(said if kind == "action" else f"Final answer: {said}", "", "\n".join(thoughts)))
            thoughts = []
        elif kind == "input" and steps:
            steps[-1] = replace(steps[-1], action=f"{steps[-1].action}({said})")
        elif thoughts:
            if said.lower() not in ("ok", "ok."):  # ReAct answers each thought so.
                thoughts.append(said)
        elif steps:
            steps[-1] = observed(steps[-1], said)
        else:
            opening = f"{opening}\n{said}".strip()
    return opening, steps


def observed(step: Step, text: str) -> Step:
    """The step, with this text added to its observation."""
    return replace(step, observation=f"{step.observation}\n{text}".strip())


def without_label(observation: str) -> str:
    label = _LABEL.match(observation)
    return observation[label.end() :].strip() if label and label.lastgroup == "observation" else observation


def read_reply(text: str) -> tuple[str, str]:
    """One reply's action and reasoning. Plain speech is its own action."""
    text, thinking = split_thinking(text)
    aloud = ""
    if tagged := _TAGGED.findall(text):
        text, aloud = "\n".join(map(str.strip, tagged)), _TAGGED.sub("", text).strip()
    elif (label := _LABEL.match(text)) and label.lastgroup != "observation":
        sections = _sections(text, arrows=False)[1:]
        acts = [(kind, said) for kind, said in sections if kind != "thought"]
        if acts:
            text = "".join(f"({said})" if kind == "input" else f"\n{said}" for kind, said in acts).strip()
            aloud = "\n".join(said for kind, said in sections if kind == "thought")
    return text, f"{thinking}\n{aloud}".strip()
