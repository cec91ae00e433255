"""Statements for each table, partitions and bytes read, and Python's memory on a table of 100 million rows."""

import argparse

from benchmarks.scale import bytes_read, memory, statements


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parts = ["statements", "pruning", "bytes", "memory"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--engines", nargs="+", choices=list(statements.ENGINES), default=["duckdb", "postgres"]
    )
    parser.add_argument("--millions", nargs="+", type=int, default=[1, 10, 100], help="rows, for the memory")
    options = parser.parse_args()
    if "statements" in options.parts:
        statements.count(options.engines)
    if "pruning" in options.parts:
        statements.explain()
    if "bytes" in options.parts:
        bytes_read.compare()
    if "memory" in options.parts:
        memory.compare([millions * 1_000_000 for millions in options.millions])


if __name__ == "__main__":
    main()
