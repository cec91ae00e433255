"""python -m benchmarks.exits [--runs 500] [--duckdb 1.3.0] [--load 2]

A crash while Python shuts down depends on how threads are scheduled, so it shows only now and then, and under load.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from benchmarks.harness import peer_environment
from tests.support.branch import Branch
from tests.support.site import H, Site, day


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="of each command")
    parser.add_argument("--duckdb", help="a version to install; by default the installed one is used")
    parser.add_argument("--command", action="append", choices=["diff", "run"], help="by default both")
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="how many busy processes to add")
    arguments = parser.parse_args()
    if arguments.duckdb not in (None, duckdb.__version__):
        # The databases are made under that version too, as an older one cannot read a newer one's.
        os.execve(sys.executable, sys.orig_argv, _with_duckdb(arguments.duckdb))
    print(f"DuckDB {duckdb.__version__}", flush=True)
    repeat = [sys.executable, Path(__file__).with_name("forks.py"), str(arguments.runs)]
    with tempfile.TemporaryDirectory() as folder, _busy(arguments.load):
        commands = _prepare_commands(Path(folder))
        codes = [
            subprocess.call([*repeat, *commands[key]], cwd=folder) for key in arguments.command or commands
        ]
    sys.exit(any(codes))


def _prepare_commands(folder: Path) -> dict[str, list[str]]:
    """The arguments of `dq`. Each command queries the warehouse every time, and exits with 0 when all is well."""
    branch, site = Branch(Site(folder / "diff")), Site(folder / "run")
    for name in ("orders", "payments"):
        rows = [(at, at % 7) for at in range(100)]
        branch.tables("id int, amount int", rows, [*rows[1:], (0, 9)], name=name, diff_key="id")
        site.daily(name, H)
        site.monitor(name, time_filter="at")
    options = [f"--{key.replace('_', '-')}={value}" for key, value in branch.options().items()]
    return {
        "diff": ["diff", *options],
        "run": site.command("run", f"--start={day(27)}", f"--end={day(28)}")[1:],
    }


def _with_duckdb(version: str) -> dict[str, str]:
    """The environment variables under which that version is imported before the installed one."""
    programs = peer_environment(f"duckdb-{version}", f"duckdb==={version}")
    [packages] = programs.parent.glob("lib/python*/site-packages")
    paths = filter(None, [str(packages), os.getenv("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def _busy(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


if __name__ == "__main__":
    main()
