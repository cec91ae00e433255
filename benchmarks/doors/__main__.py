"""Times every door on each shape, at two sizes, and prints markdown tables."""

import argparse
import json
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.doors.in_process import IDLE_LOAD, MARK, THEIR_LOAD, WHOLE_LOAD
from benchmarks.doors.shapes import FIRST_DAY, FIRST_MODEL, STRETCHES, Shape
from benchmarks.harness import PROGRAMS, WORK, Contender, Timing, race, time_once
from tests.support.services import web_server

#: `dagster` is the load and the ticks, and `dagster-run` those and a run.
IN_PROCESS = ("python", "dagster-dbt", "dagster-idle", "dagster", "dagster-run")
TABLES = {
    "CPU seconds": ("cpu_seconds", ".2f"),
    "Wall seconds": ("seconds", ".2f"),
    "Peak MB": ("peak_megabytes", ".0f"),
}

#: By door, at each size from the smallest.
Timings = dict[str, list[Timing]]


def commands(folder: Path, shape: Shape) -> dict[str, list[object]]:
    """In an order in which each leaves what the next ones need."""
    built = ["--project-dir", folder, "--manifest", folder / "target" / "manifest.json"]
    today = ["--as-of", shape.today]
    return {
        "backfill": ["run", "--start", FIRST_DAY, "--end", shape.yesterday, *today, *built],
        "run": ["run", "--start", shape.yesterday, "--end", shape.today, *today, *built],
        "why": ["why", FIRST_MODEL, *today, *built],
        "backtest": ["backtest", *today, *built],
        "metrics": ["metrics", "--csv", *built],
        "incidents": ["incidents", *built],
        "notify": ["notify", *built],
        "report": ["report", "--html", folder / "report.html", *today, *built],
        "publish": ["publish", *built],
        "diff": ["diff", "--project-dir", folder, "--manifest", folder / "target-branch" / "manifest.json"],
        "init": ["init", "--project-dir", folder, "--manifest", folder / "target-new" / "manifest.json"],
        "debug": ["debug", *built],
    }


def measure(
    name: str, size: int, doors: Collection[str], env: Mapping[str, str]
) -> Iterator[tuple[str, Timing]]:
    folder = WORK / "doors" / f"{name}-{size}"

    def in_process(part: str) -> list[str]:
        command = [sys.executable, "-m", "benchmarks.doors.in_process", part, folder, name, size]
        return time_once(Contender(command, env=env)).output.splitlines()

    shutil.rmtree(folder, ignore_errors=True)
    in_process("build")
    for door, words in commands(folder, STRETCHES[name].shape(size)).items():
        if door in doors:
            label = "`dq run`, a backfill" if door == "backfill" else f"`dq {door}`"
            yield label, time_once(Contender([PROGRAMS / "dq", *words], env=env, is_silenced=True))
    for line in (line for part in IN_PROCESS if part in doors for line in in_process(part)):
        if line.startswith(MARK):
            door, *numbers = json.loads(line.removeprefix(MARK))
            yield door, Timing(*numbers, output="")


def usual_doors(name: str) -> Collection[str]:
    """dagster-dbt's load depends on the number of models alone."""
    doors = [*commands(WORK, Shape()), "python", "dagster-run"]
    return STRETCHES[name].doors or (doors + ["dagster-dbt"] * (name in ("tiny", "models")))


def print_table(title: str, columns: Mapping[str, Timings]) -> None:
    field, style = TABLES[title]

    def cell(timings: Sequence[Timing]) -> str:
        numbers = [getattr(timing, field) for timing in timings]
        growth = f" ({numbers[-1] / numbers[0]:.1f})" if len(numbers) > 1 else ""
        return f"{numbers[-1]:{style}}{growth}" if numbers else ""

    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for door in dict.fromkeys(door for timings in columns.values() for door in timings):
        print(f"| {door} | {' | '.join(cell(timings.get(door, ())) for timings in columns.values())} |")


def print_targets(columns: Mapping[str, Timings]) -> None:
    starts = {"ours": [PROGRAMS / "dq", "--help"], "bare": [sys.executable, "-c", "import click"]}
    ours, bare = (t.cpu_seconds for t in race({k: Contender(c) for k, c in starts.items()}, 9).values())
    print(
        f"\n`dq --help` takes {ours:.3f} CPU seconds, {ours / bare:.1f} times Python's start with click (aim: 3)."
    )
    for heading, timings in columns.items():
        for door, whose in ((WHOLE_LOAD, "our definitions"), (IDLE_LOAD, "idle definitions")):
            if THEIR_LOAD in timings and door in timings:
                share = timings[door][-1].cpu_seconds / timings[THEIR_LOAD][-1].cpu_seconds - 1
                print(f"With {heading}, {whose} add {share:.0%} to dagster-dbt's load (aim: 25%).")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.doors", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(STRETCHES), default=list(STRETCHES))
    parser.add_argument(
        "--doors",
        nargs="+",
        choices=[*commands(WORK, Shape()), *IN_PROCESS],
        help="those that read the history need backfill and run",
    )
    parser.add_argument(
        "--sizes", nargs="+", type=float, default=[0.1, 1], help="times the usual size; try 1 10"
    )
    options = parser.parse_args()
    columns: dict[str, Timings] = {}
    with web_server() as pager:
        for name in options.shapes:
            sizes = sorted(set(map(STRETCHES[name].size, options.sizes)))
            timings = columns[f"{sizes[-1]:,} {STRETCHES[name].unit}"] = {}
            for size in sizes:
                for door, timing in measure(
                    name, size, options.doors or usual_doors(name), pager.variables("pager")
                ):
                    print(f"{name} {size}: {door} {timing.cpu_seconds:.2f}", file=sys.stderr)
                    timings.setdefault(door, []).append(timing)
    print("In brackets is each figure over that at the smallest size.")
    for title in TABLES:
        print_table(title, columns)
    print_targets(columns)


if __name__ == "__main__":
    main()
