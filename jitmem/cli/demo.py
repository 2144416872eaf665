"""`jitmem demo`: the real pipeline, with stand-ins small enough for two CPU cores."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jitmem
from jitmem.analysis.compare.tables import figure, gain
from jitmem.analysis.report.page import build_page
from jitmem.cli.tables import say, show_result, show_table
from jitmem.config import Config, build, explicit, merge
from jitmem.envs.alfworld.data import GAMES, GENERATED_FILE, data_folder
from jitmem.envs.alfworld.generate import generate
from jitmem.errors import InputError, Outage
from jitmem.runs.folder import as_yaml
from jitmem.runs.resolve import load_benchmark, resolve
from jitmem.runs.results import Result
from jitmem.support.extras import require
from jitmem.support.files import write_text
from jitmem.support.terminal import one_line

_SEARCHER = "scripted:searcher"
_SEARCHER_IS_A_STAND_IN = " Stand-in: that is a script which searches where its briefing says."
_WHY_RAW_IS_HARD_TO_BEAT = (
    " The script reads raw trajectories without a slip, so a shorter briefing is no help to it. A curator "
    "can only gain by naming places that they do not, and a few steps mostly teach it to copy. "
    "docs/laptop.md trains for longer, and docs/banking77.md has a language model as the executor."
)
_DEFAULTS: dict[str, Any] = {
    "out": "runs/demo",
    "seeds": [0],
    "prompts": Path(jitmem.__file__).parent / "prompts" / "tiny",
    # With so few steps, where to look decides the game, and only memory knows that.
    "env": {"max_steps": 12},
    "executor": {"model": _SEARCHER},
    "curator": {"model": "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "max_tokens": 20},
    "memory": {"k": 8},
    "train": {
        "steps": 18,
        "tasks_per_step": 8,
        "learning_rate": 1e-5,
        "kl": 0,
        "warmup_steps": 0,
        "validation_tasks": 0,
        "save_every": 6,
    },
}
_ALL_TASKS = {"ids": None, "kinds": None, "limit": None, "per_kind": None}
_BANK_GAMES = 600
_PLAYER_GAMES, _PLAYER_STEPS = 12, 15
_DECIDED_HERE = {"env": ("name", "split"), "memory": ("method", "init", "frozen"), "train": ("bank",)}


class Demo:
    """The demo's five stages. Each is an ordinary run, in a folder of its own under `out`."""

    def __init__(self, config: Config) -> None:
        chosen = explicit(config)
        for section, names in _DECIDED_HERE.items():
            if clashes := chosen.get(section, {}).keys() & set(names):
                key = f"{section}.{min(clashes)}"
                raise InputError(f"The demo sets {key} itself. Remove it, or use `jitmem eval`.")
        self.values = merge(_DEFAULTS, chosen)
        self.out = Path(self.values["out"])
        games = data_folder(config.env.data)
        present = all((games / GAMES / split).is_dir() for split in ("train", "valid_seen"))
        self.generating = not present and config.env.data is None
        self.games = self.out / "games" if self.generating else games
        self.frozen_bank = {"init": self.out / "bank", "frozen": True}

    def config(self, name: str, changes: Mapping[str, Any], *, without: tuple[str, ...] = ()) -> Config:
        values = {key: value for key, value in self.values.items() if key not in without}
        return build(Config, merge(values, {"out": self.out / name, "env": {"data": self.games}}, changes))

    def training(self) -> Config:
        return self.config("curator", {"env": _ALL_TASKS, "train": {"bank": self.out / "bank"}})

    def run(self) -> None:
        started, model = time.monotonic(), self.values["curator"]["model"]
        kind = "generated" if self.generating or (self.games / GENERATED_FILE).exists() else "official"
        if self.generating:
            say("1/5 Generating games, since the official ones (`jitmem data get alfworld`) are not here.")
            generate(self.games)
        else:
            say(f"1/5 Using the {kind} games in {self.games}.")

        say(
            "2/5 Collecting a bank. Stand-in: expert demonstrations, in place of an executor's own successes."
        )
        expert = {
            "env": {**_ALL_TASKS, "limit": _BANK_GAMES, "max_steps": 30},
            "executor": {"model": "scripted:expert"},
        }
        _completed(jitmem.collect(self.config("bank", expert, without=("executor", "seeds", "memory"))))

        executor = self.values["executor"]["model"]
        stand_in = _SEARCHER_IS_A_STAND_IN if executor == _SEARCHER else ""
        say(f"3/5 Training {model} as curator with GRPO, against {executor}.{stand_in}")
        _completed(jitmem.train_curator(self.training()))

        say("4/5 Testing on valid_seen. Stand-in: the frozen training bank, as a tiny model cannot judge.")
        trained = {"memory": self.frozen_bank, "curator": {"model": f"hf:{self.out / 'curator'}"}}
        arms = {
            "no memory": self._test("none", {"memory": {"method": "none"}}),
            "raw retrieval": self._test("rag", {"memory": {**self.frozen_bank, "method": "rag"}}),
            "untrained curator": self._test("untrained", {"memory": self.frozen_bank}),
            "trained curator": self._test("trained", trained),
        }
        _compare(f"Executor: {executor}, {self.values['env']['max_steps']} steps, {kind} games", arms)
        tested = [result.out for result in arms.values()]
        _show_briefings(arms["untrained curator"], arms["trained curator"])
        _judge_training(arms["raw retrieval"], arms["trained curator"], scripted=executor == _SEARCHER)

        say(f"\n5/5 {model} plays as executor. Stand-in: a running transcript, and only admissible actions.")
        games = min(self.values["env"].get("limit") or _PLAYER_GAMES, _PLAYER_GAMES)
        player = {
            "env": {"limit": games, "max_steps": _PLAYER_STEPS},
            "executor": {"model": model, "style": "transcript", "temperature": 0},
        }
        raw = {"memory": {**self.frozen_bank, "method": "rag", "k": 2}}
        arms = {
            "no memory": self._test(
                "as-executor/none", player | {"memory": {"method": "none"}}, without=("executor",)
            ),
            "raw retrieval": self._test("as-executor/rag", player | raw, without=("executor",)),
        }
        _compare(f"Executor: {model}, {_PLAYER_STEPS} steps, {kind} games", arms)
        for note in arms["raw retrieval"].summary["notes"]:
            say(f"Note: {note}")
        folders = [*tested, self.out / "as-executor", self.out / "curator"]
        write_text(self.out / "report.html", build_page(folders)[0])
        say(f"The report, with every episode, is {self.out / 'report.html'}")
        say(f"Done in {(time.monotonic() - started) / 60:.1f} minutes. Each stage is a run in {self.out}.")

    def _test(self, name: str, changes: Mapping[str, Any], *, without: tuple[str, ...] = ()) -> Result:
        return _completed(jitmem.evaluate(self.config(name, changes, without=without)))


def _completed(result: Result) -> Result:
    if not result.complete:
        show_result(result)
        raise Outage(f"The demo stopped in {result.out}.")
    return result


def _difference(results: list[Result]) -> tuple[Any, ...]:
    """The last result's success against the first's, and the two ends of its interval."""
    paired = jitmem.compare(results).rows[-1]
    return tuple(paired[f"success_difference{end}"] for end in ("", "_low", "_high"))


def _judge_training(raw: Result, trained: Result, *, scripted: bool) -> None:
    difference, low, high = _difference([raw, trained])
    say(f"\nThe trained curator against raw retrieval: {gain(difference, low, high)} points.")
    if low is not None and low > 0:
        return
    say("That is no clear win." + (_WHY_RAW_IS_HARD_TO_BEAT if scripted else ""))


def _compare(title: str, arms: Mapping[str, Result]) -> None:
    rows, results = [], list(arms.values())
    for index, (label, result) in enumerate(arms.items()):
        with_the_row_above = results[max(index - 1, 0) : index + 1]
        summary = result.summary
        change = gain(*_difference(with_the_row_above))
        won = f"{round(summary['success_rate'] * summary['scored'])} of {summary['scored']}"
        rows.append([label, won, figure(result.success_rate), figure(summary["steps"], scale=1), change])
    say(f"\n{title}")
    show_table(["memory", "won", "success %", "steps", "against the row above [95%]"], rows)


def _show_briefings(untrained: Result, trained: Result) -> None:
    """Show both curators' briefings for the first game, however it went."""
    say(f"Task: {trained.episodes[0]['task']}")
    for label, result in (("Untrained", untrained), ("Trained", trained)):
        row = result.episodes[0]
        say(f"  {label} curator ({'won' if row['success'] else 'lost'}): {one_line(row['payload'])}")


def run_demo(config: Config, *, dry_run: bool) -> None:
    demo = Demo(config)
    if dry_run:
        training = demo.training()
        print(as_yaml(resolve(training, "train", load_benchmark(training))), end="")
        return
    for_games = ["alfworld"] if demo.generating else []
    require("demo", "torch", "trl", "peft", *for_games, purpose="The demo")
    demo.run()
