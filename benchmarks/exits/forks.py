"""python forks.py RUNS COMMAND...: run one `dq` command many times, and count how it ends.

Most of a small run goes into imports, so each run is a fork of a process that has them already. The fork loads DuckDB
itself, runs the real entry point, and ends through Python's whole shutdown, which is where a crash would be.
"""

import atexit
import os
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module
from pathlib import Path

CLEAN = "clean"


def main() -> None:
    runs, arguments = int(sys.argv[1]), sys.argv[2:]
    errors, modules = Path("errors.txt"), Path("modules.txt")
    endings: Counter[str] = Counter()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for count in range(1, runs + 1):
        if os.fork() == 0:
            if count == 1:
                atexit.register(lambda: modules.write_text(" ".join(sys.modules)))
            return _run_dq(arguments, errors)
        code, said = os.waitstatus_to_exitcode(os.wait()[1]), errors.read_text().strip()[-200:]
        endings[f"exit code {code}: {said}" if code or said else CLEAN] += 1
        if count == 1:
            _import_all_but_duckdb(modules.read_text().split())
        if count % 50 == 0 or count == runs:
            print(f"dq {arguments[0]}, {count} runs: {dict(endings)}", flush=True)
    sys.exit(set(endings) != {CLEAN})


def _run_dq(arguments: list[str], errors: Path) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    sys.argv = ["dq", *arguments]
    import_module("dq_dagster.cli").main()


def _import_all_but_duckdb(names: list[str]) -> None:
    """DuckDB starts threads, and a fork would be left without them."""
    sys.modules["duckdb"] = None
    for name in names:
        if not name.startswith(("duckdb", "_duckdb")):
            with suppress(ImportError):
                import_module(name)
    del sys.modules["duckdb"]


if __name__ == "__main__":
    main()
