"""The reasons for which a problem or an incident can end."""

from typing import Literal

#: The four ways to end that users see. Only `mended` is a recovery.
EndedAs = Literal["mended", "moved_on", "expected", "closed"]
#: The exact reason. Each has its words in `model.sentences.incidents`.
Ending = Literal[
    "measured_right",
    "measurable",
    "tests_pass",
    "built",
    "fresh",
    "columns_restored",
    "moved_on",
    # Only in a history of format 0003, whose detector accepted a lasting change by itself.
    "settled",
    "expected",
    "resolved",
    "joined",
    "left_project",
    "unmonitored",
    "redefined",
    "reassessed",
    "test_removed",
    "series_removed",
]
ENDINGS: dict[Ending, EndedAs] = {
    "measured_right": "mended",
    "measurable": "mended",
    "tests_pass": "mended",
    "built": "mended",
    "fresh": "mended",
    "columns_restored": "mended",
    "moved_on": "moved_on",
    "settled": "moved_on",
    "expected": "expected",
    "resolved": "closed",
    "joined": "closed",
    "left_project": "closed",
    "unmonitored": "closed",
    "redefined": "closed",
    "reassessed": "closed",
    "test_removed": "closed",
    "series_removed": "closed",
}
