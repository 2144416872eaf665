"""A process that hosts games in the official engine. It answers one JSON line with another.

It ends when its input closes, so it never outlives its parent by more than one request.
"""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from jitmem.envs.alfworld.game import Game


def _start(path: str) -> Any:
    import textworld
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs import PddlEnv

    game = Game.read(Path(path))
    env = AlfredDemangler(PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)), shuffle=False)
    env.load({"pddl_domain": game.domain, "grammar": game.grammar, "pddl_problem": game.problem})
    return env


def _close(env: Any) -> None:
    from fast_downward.interface import close_lib

    # Each game loads its own 34 MB copy of the planner, which TextWorld never unloads.
    close_lib(env.unwrapped.downward_lib)


def _answer(games: dict[int, Any], request: dict[str, Any]) -> dict[str, Any]:
    key, commands = request["game"], request.get("commands")
    if key in games and not commands:
        _close(games.pop(key))
    if commands is None:
        return {}
    if key in games:
        state = games[key].step(commands[-1])[0]
    else:  # A new game, or one that a worker before this one took with it.
        games[key] = _start(request["path"])
        state = games[key].reset()
        for command in commands:
            state = games[key].step(command)[0]
    return {"text": state.feedback, "commands": state["admissible_commands"], "won": bool(state["won"])}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The planner prints to stdout from C.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    games: dict[int, Any] = {}
    for line in sys.stdin:
        try:
            reply = _answer(games, json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
