"""Results on the terminal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jitmem.analysis.compare.tables import figure
from jitmem.eval.preview import Preview
from jitmem.runs.own_metrics import metric_text
from jitmem.runs.replies import EVERY_TASK_SPOILED, SETTINGS_DO_NOT_FIT, describe_refusals, describe_shares
from jitmem.runs.results import Result
from jitmem.support.terminal import console, one_line, printable, table_text


def say(text: str = "") -> None:
    console().print(printable(text), soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    say(f"\n{table_text(headers, rows)}\n")


def show_result(result: Result) -> None:
    summary = result.summary
    if summary.get("rank"):
        return
    if summary["command"] == "train":
        _show_training(summary)
    else:
        _show_episodes(summary)
    if shares := summary.get("replies"):
        for line in (describe_shares(shares), *describe_refusals(shares)):
            say(line)
    _show_usage(summary["usage"])
    if judge := summary.get("judge"):
        level = "" if judge["threshold"] is None else f", on reaching a score of {judge['threshold']}"
        say(
            f"The judge agreed with the verifier on {figure(judge['agreement'])}% "
            f"of {judge['judged']} episodes{level}: "
            f"{judge['wrongly_admitted']} wrongly admitted, {judge['wrongly_rejected']} wrongly rejected, "
            f"{judge['unparsed']} unreadable."
        )
    if use := summary.get("curator"):
        for key, trained in use["trained_with"].items():
            if trained != (tested := use["tested_with"].get(key)):
                say(f"The curator was trained with {key}={trained}, and tested with {tested}.")
    for label, key in (("Note", "notes"), ("Warning", "warnings"), ("Error", "errors")):
        for line in summary[key]:
            say(f"{label}: {line}")
    if {SETTINGS_DO_NOT_FIT, EVERY_TASK_SPOILED}.intersection(summary["errors"]):
        return  # Resuming would change nothing.
    if not result.complete:
        say("INCOMPLETE: these figures cover only what was scored. Run the same command again to resume.")
    elif summary["command"] == "train":
        say(f"Use the curator as curator.model=hf:{result.out}")
    elif summary["command"] == "collect":
        say(f"Use the pool as train.bank={result.out / 'bank.db'}, or as memory.init.")
    else:
        say(f"Results are in {result.out}")


def show_preview(preview: Preview) -> None:
    if preview.task:
        say(f"Task {preview.task.id}: {preview.task.description}")
    for role, request in preview.requests.items():
        for message in request.messages:
            # Not through the console, which would expand tabs.
            print(printable(f"\n===== {role}, {message.role} message\n{message.content}"))
        constraints = {"tools": request.tools, "choices": request.choices, "schema": request.schema}
        for name, value in constraints.items():
            if value:
                print(f"\n===== {role}, {name}\n{json.dumps(value)}")
    for note in preview.notes:
        say(f"\nNote: {note}")


def _show_episodes(summary: Mapping[str, Any]) -> None:
    def row(label: str, results: Mapping[str, Any]) -> list[object]:
        figures = [figure(results[name], results.get(f"{name}_std")) for name in ("success_rate", "score")]
        steps = figure(results["steps"], results.get("steps_std"), scale=1)
        return [label, results["planned"], results["scored"], results["errored"], *figures, steps]

    rows = [row(f"seed {seed}", results) for seed, results in summary["by_seed"].items()]
    if len(rows) > 1:
        rows.append(row("mean ± sd" if summary["complete"] else "so far", summary))
    show_table(["", "planned", "scored", "errored", "success %", "score", "steps"], rows)
    if measures := summary["measures"]:
        rows = [[name, figure(measure["mean"], measure["std"])] for name, measure in measures.items()]
        show_table(["", "%"], rows)
    if metrics := summary.get("metrics"):
        rows = [
            [one_line(name), metric_text(figures), f"{figures['episodes']:,} of {summary['scored']:,}"]
            for name, figures in metrics.items()
        ]
        show_table(["metric", "mean", "episodes that have it"], rows)
    if reasons := summary["stop_reasons"]:
        say("Episodes ended by: " + ", ".join(f"{reason} {count}" for reason, count in reasons.items()))
    if summary["payloads_with_cuts"]:
        say(f"Memories were cut to fit the token budget in {summary['payloads_with_cuts']} episodes.")


def _show_training(summary: Mapping[str, Any]) -> None:
    say(f"\nTrained for {summary['step']} of {summary['steps']} steps.")
    rows = [
        [
            f"step {validation['step']}",
            validation["scored"],
            validation["errored"],
            figure(validation["success_rate"]),
            figure(validation["score"]),
        ]
        for validation in summary["validations"]
    ]
    header = ["held-out training tasks", "scored", "errored", "success %", "score"]
    if any(validation.get("terms") for validation in summary["validations"]):
        header.append("reward")
        for row, validation in zip(rows, summary["validations"], strict=True):
            row.append(figure(validation["reward"]))
    if rows:
        show_table(header, rows)
    if metrics := summary.get("metrics"):
        means = [[one_line(name), metric_text(figures)] for name, figures in metrics.items()]
        show_table(["metric", "mean in the last validation"], means)
    if summary["best"]:
        say(f"The best after training began, from step {summary['best']['step']}, is in the folder best.")
    phases = summary["seconds"]
    if total := sum(phases.values()):
        shares = (f"{name.replace('_', ' ')} {seconds / total:.0%}" for name, seconds in phases.items())
        say(f"The steps took {total / 60:.1f} minutes: {', '.join(shares)}.")


def _show_usage(usage: Mapping[str, Mapping[str, Any]]) -> None:
    columns = {
        "calls": "calls",
        "input_tokens": "tokens in",
        "cached_tokens": "of them cached",
        "output_tokens": "tokens out",
        "truncated": "truncated",
    }
    if any(used["dollars"] for used in usage.values()):
        columns["dollars"] = "dollars"

    def cell(value: float | None) -> str:
        if value is None:
            return "unknown"
        return f"{value:,.4f}" if isinstance(value, float) else f"{value:,}"

    if usage:
        rows = ([role, *(cell(used[key]) for key in columns)] for role, used in usage.items())
        show_table(["role", *columns.values()], rows)
