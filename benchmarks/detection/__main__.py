"""python -m benchmarks.detection STUDY, from the repository's root. docs/detection.md has the results."""

import argparse

from benchmarks.detection import studies
from benchmarks.detection.tables import GROUPS


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the default detector.")
    parser.add_argument(
        "study", nargs="?", default="incidents", choices=["incidents", "hourly", "drift", "steady", "speed"]
    )
    parser.add_argument("--group", default="core", choices=GROUPS, help="which real tables (default: core)")
    parser.add_argument("--tables", nargs="+", choices=[name for group in GROUPS.values() for name in group])
    parser.add_argument("--seeds", type=int, default=3, help="random repeats (default: 3)")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="0.5 halves the incidents' sizes (default: 1)"
    )
    arguments = parser.parse_args()
    tables, seeds = arguments.tables or GROUPS[arguments.group], arguments.seeds
    match arguments.study:
        case "incidents":
            studies.incidents(tables, seeds, arguments.scale)
        case "hourly":
            studies.hourly(tables, seeds)
        case "drift":
            studies.drift(tables, seeds)
        case "steady":
            studies.steady(seeds)
        case "speed":
            studies.speed()


if __name__ == "__main__":
    main()
