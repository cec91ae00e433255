"""python -m benchmarks.causes STUDY, from the repository's root. docs/benchmarks.md has the results."""

import argparse
from pathlib import Path

from benchmarks.causes import labelled, seeded, speed
from benchmarks.detection.tables import GROUPS


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the search for causes.")
    studies = parser.add_subparsers(dest="study", required=True)
    faults = studies.add_parser("seeded", help="faults that are seeded into real tables")
    faults.add_argument("--group", default="core", choices=GROUPS, help="which real tables (default: core)")
    faults.add_argument("--tables", nargs="+", choices=[name for group in GROUPS.values() for name in group])
    faults.add_argument("--seeds", type=int, default=3, help="random repeats (default: 3)")
    incidents = studies.add_parser("labelled", help="real incidents whose causes operators have labelled")
    incidents.add_argument("folder", type=Path, help="holds rows.parquet and labels.json")
    timing = studies.add_parser("speed", help="a large day, beside a bare scan")
    timing.add_argument("--rows", type=int, default=1_000_000, help="in a day (default: a million)")
    timing.add_argument("--days", type=int, default=22, help="(default: 22)")
    timing.add_argument("--rounds", type=int, default=3, help="(default: 3)")
    arguments = parser.parse_args()
    match arguments.study:
        case "seeded":
            seeded.report(arguments.tables or GROUPS[arguments.group], arguments.seeds)
        case "labelled":
            labelled.report(arguments.folder)
        case "speed":
            speed.report(arguments.rows, arguments.days, arguments.rounds)


if __name__ == "__main__":
    main()
