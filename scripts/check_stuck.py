"""How often the rule behind memory.rebriefs fires in the won and the lost episodes of a bank.

jitmem bank import LOGS --bank logs.db
python scripts/check_stuck.py logs.db
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

from jitmem.agent.stuck import RebriefRule
from jitmem.memory.bank import Bank
from jitmem.types import Trajectory


def first_stuck_step(trajectory: Trajectory, rule: RebriefRule) -> int | None:
    """Nothing is asked after the last step."""
    for played in range(len(trajectory.steps)):
        if rule.is_due(replace(trajectory, steps=trajectory.steps[:played]), ()):
            return played
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bank", type=Path)
    parser.add_argument("--stuck-after", type=int, nargs="+", default=[3, 5])
    arguments = parser.parse_args()
    records = list(Bank(arguments.bank, writable=False))
    for stuck_after in arguments.stuck_after:
        for name, success in (("won", True), ("lost", False)):
            trajectories = [record.trajectory for record in records if record.success is success]
            steps = [first_stuck_step(trajectory, RebriefRule(1, stuck_after)) for trajectory in trajectories]
            if stuck := [step for step in steps if step is not None]:
                where = f", at a median step of {median(stuck):g}"
            else:
                where = ""
            print(f"stuck_after={stuck_after}: {len(stuck)} of {len(steps)} {name} episodes{where}")


if __name__ == "__main__":
    main()
