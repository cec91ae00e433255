import json
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from dq_dagster.model.cause import SegmentCause
from dq_dagster.model.finding import (
    BeyondBound,
    ChangedTooMuch,
    ColumnChanged,
    DbtTestFailed,
    Dead,
    Failure,
    Finding,
    NotFinite,
    Restated,
    StoredSentence,
    Unchanged,
    Undated,
    Unusual,
)
from dq_dagster.wording.numbers import Unit

MONDAY = datetime(2026, 1, 5, tzinfo=ZoneInfo("Pacific/Auckland"))
FINDING = Finding(
    table="orders",
    table_id="model.shop.orders",
    kind="anomaly",
    severity="warn",
    window_start=MONDAY,
    window_end=MONDAY + timedelta(days=1),
    column="amount",
    metric="avg",
    value=1725.0,
    expected_low=15.0,
    expected_high=20.0,
    detail=Unusual(unit=Unit.VALUE, rhythm="weekday"),
)
AT_LEAST, AT_MOST = (BeyondBound(unit=Unit.VALUE, side=side) for side in ("min", "max"))
STALE = {"column": None, "metric": "freshness", "detail": BeyondBound(unit=Unit.SECONDS, side="max")}
SENTENCES = [
    ({}, "amount averages 1,725; 15 to 20 is usual for a Monday"),
    ({"value": None}, "avg of amount has no value; 15 to 20 is usual for a Monday"),
    ({"detail": Unusual(unit=None)}, "avg of amount is 1,725; 15 to 20 is usual"),
    (
        {"detail": AT_LEAST, "value": 900.0, "expected_low": 1000.5, "dimension": {"site": None}},
        "site = NULL: amount averages 900; the rule is at least 1,000.5",
    ),
    (
        {"detail": AT_MOST, "value": 1000.4, "expected_high": 1000.3},
        "amount averages 1,000.4; the rule is at most 1,000.3",
    ),
    ({"detail": AT_MOST, "value": None}, "amount averages infinity; the rule is at most 20"),
    (
        {**STALE, "value": 259200.0, "expected_high": 86400.0},
        "the newest row is 3 days old; the rule is at most 24 hours",
    ),
    (
        {**STALE, "value": 100001.0, "expected_high": 100000.0},
        "the newest row is 100,001 seconds old; the rule is at most 100,000 seconds",
    ),
    (
        {
            "detail": ChangedTooMuch(
                unit=Unit.VALUE, earlier=1500, max_change_percent=12.125, periods_ago=7, period="day"
            )
        },
        "amount averages 1,725, up 15% from 1,500 (7 days earlier); the rule allows a change of 12.125%",
    ),
    (
        {"detail": Restated(unit=Unit.COUNT, before=411), "column": None, "metric": "row_count", "value": 0},
        "5 Jan had 411 rows, and has 0",
    ),
    (
        {"detail": Restated(unit=Unit.VALUE, before=17.25)},
        "avg of amount for 5 Jan was 17.2, and is 1,725 now",
    ),
    (
        {"lasting_since": MONDAY - timedelta(days=6)},
        "amount averages 1,725; 15 to 20 was usual for a Monday before 30 Dec 2025",
    ),
    (
        {"detail": Unusual(unit=Unit.VALUE, level_since=MONDAY - timedelta(days=3))},
        "amount averages 1,725; 15 to 20 has been usual since the change of 2 Jan",
    ),
    (
        {"detail": Dead(age=900 * 86400, empty_windows=175)},
        "the table looks dead: its newest row is 900 days old",
    ),
    (
        {"detail": Undated(share=0.15, usual_share=0), "column": "created_at", "value": 62},
        "62 new rows (15%) have no created_at, so they are in no window; 0% is usual",
    ),
    (
        {"detail": Unchanged(periods=2, period="day", usual_periods=1)},
        "the table has not changed for 2 days; it usually changes every day",
    ),
    (
        {"detail": NotFinite(unit=Unit.VALUE, rows=1)},
        "amount is NaN or infinite in 1 row, so its avg cannot keep to the rule",
    ),
    ({"detail": ColumnChanged(change="added", before=None, after="text")}, "column amount was added (text)"),
    (
        {"detail": DbtTestFailed(status="fail"), "metric": "unique_id"},
        "dbt test unique_id failed on 1,725 rows",
    ),
    ({"detail": Failure(text="It is gone.")}, "It is gone."),
]


@pytest.mark.parametrize(("fields", "sentence"), SENTENCES)
def test_a_finding_is_worded_from_its_fields_and_survives_json(fields, sentence):
    finding = replace(FINDING, **fields)
    document = json.loads(json.dumps(finding.to_dict(), allow_nan=False))
    read = Finding.from_dict(document)

    assert finding.message == document["message"] == read.message == sentence
    assert (read, read.id) == (finding, document["id"])
    assert document["causes"] == []


def test_times_are_written_with_their_offset():
    finding = replace(FINDING, window_end=datetime(2026, 1, 6, tzinfo=timezone.utc))

    assert finding.to_dict()["window_start"] == "2026-01-05T00:00:00+13:00"
    assert finding.to_dict()["window_end"] == "2026-01-06T00:00:00+00:00"


def test_the_id_does_not_depend_on_what_was_measured():
    again = replace(
        FINDING, value=9.0, expected_low=10.0, severity="error", window_start=MONDAY.astimezone(timezone.utc)
    )

    assert again.id == FINDING.id


def test_the_id_tells_findings_apart():
    changes = [
        {},
        {"table_id": "model.other.orders"},
        {"kind": "rule"},
        {"kind": "rule", "variant": "2"},
        {"window_start": MONDAY - timedelta(days=1)},
        {"window_end": MONDAY + timedelta(hours=1)},
        {"column": "tax"},
        {"metric": "max"},
        *({"dimension": {"site": site}} for site in ("a", "", "None", None)),
    ]

    assert len({replace(FINDING, **change).id for change in changes}) == len(changes)


def test_nothing_of_the_rows_is_left_in_a_finding_without_values():
    one = replace(FINDING, dimension={"name": "Ada"}, detail=StoredSentence(text="name = Ada: 1,725"))
    cause = SegmentCause(where={"a": "Bo"}, share=1, deviation="rise", sql="")
    other = replace(FINDING, dimension={"name": "Bo"}, value=1.0, expected_low=2.0, causes=(cause,))

    assert one.without_values().to_dict() == other.without_values().to_dict()
    assert one.without_values().message.startswith("avg of amount was unusual; the values are left out")
