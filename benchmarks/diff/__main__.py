"""Time whole processes on the same two tables: python -m benchmarks.diff [--engine NAME] [--peer NAME]"""

import argparse
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

from benchmarks import workload
from benchmarks.diff.contenders import Bench
from benchmarks.harness import WORK, Timing, race, time_once
from tests.support import postgres

ENGINES = ("duckdb", "postgres")
PEERS = ("reladiff", "datacompy", "recce")
VALUES, DEFAULT = "dq diff --diffs value", "dq diff"
#: These take minutes, so they run once, with no warm-up.
SLOW = {("postgres", "recce"), ("postgres", "reladiff")}
MOST_TIMES_THE_VALUE_DIFF = 2
#: How many times as fast as the peer each of our two commands should be.
TARGETS = {
    "duckdb": [
        (VALUES, "reladiff", 3),
        (VALUES, "datacompy", 3),
        (VALUES, "recce", 7),
        (DEFAULT, "recce", 2),
    ],
    "postgres": [
        (VALUES, "reladiff", 3),
        (VALUES, "datacompy", 3),
        (VALUES, "recce", 40),
        (DEFAULT, "recce", 2),
    ],
}


def in_another_process(function: Callable[..., None], *arguments: object) -> None:
    """A child's peak memory starts at its parent's, so this process has to stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


@contextmanager
def prepared(engine: str, rows: int) -> Iterator[Bench]:
    file, folder = WORK / f"diff-{rows}" / "bench.duckdb", WORK / f"diff-{rows}" / engine
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if not file.with_suffix(".done").exists():
        in_another_process(workload.write_diffed, file, rows)
        file.with_suffix(".done").touch()
    with ExitStack() as stack:
        bench = Bench(folder, {"type": "duckdb", "path": str(file)}, str(file))
        if engine == "postgres":
            programs = postgres.find_programs()
            if programs is None:
                raise SystemExit("Postgres is not installed. Install it, or give --engine duckdb.")
            server = stack.enter_context(postgres.running(programs, "-c fsync=off"))
            in_another_process(workload.copy_to_postgres, file, workload.DIFFED, server.url("postgres"))
            bench = Bench(folder, server.target("postgres"), server.url("postgres"))
        bench.write_project()
        yield bench


def check_answers(bench: Bench, timings: dict[str, Timing]) -> None:
    """A time counts only if the tool found what we found."""
    ours = json.loads(time_once(bench.dq("--json", "--diffs", "value")).output)["models"][0]["values"]
    added, removed, changed = (ours[name] for name in ("added", "removed", "changed"))
    print(f"  {added:,} added, {removed:,} removed, {changed:,} changed")
    expected = {
        "reladiff": rf"(?s){removed} rows exclusive.*{added} rows exclusive.*{changed} rows updated",
        "datacompy": f"added {added} removed {removed} changed {changed}",
    }
    for peer in expected.keys() & timings.keys():
        if not re.search(expected[peer], timings[peer].output):
            raise SystemExit(f"{peer} gave another answer:\n{timings[peer].output}")
    if "recce" in timings:
        summary = json.loads((bench.folder / "recce_state.json").read_text())["runs"][-1]["result"]["summary"]
        if (summary["added"], summary["removed"]) != (added, removed):
            raise SystemExit(f"recce gave another answer: {summary}")


def compare(engine: str, bench: Bench, peers: Sequence[str], rounds: int) -> bool:
    """Whether every target was met."""
    contenders = {VALUES: bench.dq("--diffs", "value"), DEFAULT: bench.dq()}
    contenders |= {peer: getattr(bench, peer)() for peer in peers}
    slow = {name: contenders.pop(name) for name in peers if (engine, name) in SLOW}
    timings = race(contenders, rounds) | race(slow, 1, warm_up=False)
    check_answers(bench, timings)
    for name, timing in timings.items():
        print(f"  {name:<24}{timing.seconds:8.2f} s{timing.peak_megabytes:8.0f} MB")
    cost = timings[DEFAULT].seconds / timings[VALUES].seconds
    met = [cost <= MOST_TIMES_THE_VALUE_DIFF]
    print(
        f"  {DEFAULT} takes {cost:.1f}x as long as the value diff alone; "
        f"the target of at most {MOST_TIMES_THE_VALUE_DIFF}x is {'met' if met[0] else 'MISSED'}"
    )
    for ours, peer, target in (entry for entry in TARGETS[engine] if entry[1] in timings):
        ratio = timings[peer].seconds / timings[ours].seconds
        met.append(ratio >= target)
        print(
            f"  {ours} is {ratio:.1f}x as fast as {peer}; the target of {target}x is {'met' if met[-1] else 'MISSED'}"
        )
    return all(met)


def python_megabytes(bench: Bench) -> float:
    return int(time_once(bench.python_memory()).output) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, action="append", help="default: both")
    parser.add_argument("--peer", choices=(*PEERS, "none"), action="append", help="default: all")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    peers = [peer for peer in given.peer or PEERS if peer != "none"]
    met = []
    for engine in given.engine or ENGINES:
        with prepared(engine, given.rows // 10) as bench:
            on_a_tenth = python_megabytes(bench)
        with prepared(engine, given.rows) as bench:
            print(
                f"{engine}, {given.rows:,} rows; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}",
                flush=True,
            )
            met.append(compare(engine, bench, peers, given.rounds))
            on_all = python_megabytes(bench)
        met.append(on_all < 1.5 * on_a_tenth)
        print(
            f"  Python's own peak: {on_a_tenth:.2f} MB on a tenth of the rows, {on_all:.2f} MB on all",
            flush=True,
        )
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
