"""A loopback server's own account of what it was asked, and the estimate to hold against it."""

import re

from tests.support.helpers import cli
from tests.support.server import answer, role_of

INPUT, OUTPUT = 2, 10


def priced(*roles):
    return [f"{role}.prices={{input: {INPUT}, output: {OUTPUT}}}" for role in roles]


def bill(server):
    """Dollars for the requests that the server has seen, the checks of the models apart."""
    usages = [answer(body)[1]["usage"] for body in server.requests if role_of(body) != "check"]
    return sum(used["prompt_tokens"] * INPUT + used["completion_tokens"] * OUTPUT for used in usages) / 1e6


def dry_run(*arguments):
    done = cli(*arguments, "--dry-run")
    assert done.exit_code == 0, done.output
    return done.output


def _numbers(text):
    found = [float(number.replace(",", "")) for number in re.findall(r"[\d,]*\.?\d+", text)]
    return found[0], found[-1]


def dollars_in(output):
    return _numbers(re.search(r"Estimated cost of what is left.*: (.*)", output)[1])


def episodes_in(output):
    return _numbers(re.search(r"what is left \((.*) episodes\)", output)[1])


def row_of(role, output):
    """Its model, calls, input tokens, output tokens and dollars."""
    return re.split(r"\s{2,}", re.search(rf"^{role}  .*", output, re.MULTILINE)[0])[1:]


def calls_of(role, output):
    return _numbers(row_of(role, output)[1])
