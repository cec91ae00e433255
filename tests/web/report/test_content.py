"""What `dq report` puts in its file."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dq_dagster
from dq_dagster import SettingsError, StoreError
from dq_dagster.web.report.packing import packed_numbers
from tests.support.alerts import ruled, run
from tests.support.report import Report, evening, store_test_runs, unpacked
from tests.support.revealing import REVEALED
from tests.support.site import H, day


def test_values_and_bands_are_the_stored_ones(duck, store_url):
    duck.daily("orders", [*H, 3])
    duck.monitor("orders", time_filter="at", dimensions=["country"])
    [result] = run(duck, 0, 29, store=store_url).tables
    report = Report(duck, as_of=evening(29), store=store_url)

    table, [finding, *_] = report.tables["orders"], result.windows[-1].findings
    assert table["windows"] == [window.status for window in result.windows]
    assert (table["status"], len(table["incidents"]), report.result.open_incidents) == ("warn", 1, 1)
    values, lows, highs = report.series("orders", None, "row_count")
    assert (
        values.tolist() == [*H, 3] == report.series("orders", None, "row_count", "country = US")[0].tolist()
    )
    assert (lows[-1], highs[-1]) == pytest.approx((finding.expected_low, finding.expected_high), rel=1e-3)
    assert math.isnan(lows[0])
    assert table["details"]["stories"]["28"][0]["text"].startswith(finding.message)


def test_only_a_pass_counts_as_passed(duck):
    ruled(duck, "orders", [*H, *H], anomaly_detector={"name": "z_score"})
    run(duck, 3, 9)
    run(duck, 14)
    duck.sql("alter table orders rename to elsewhere")
    run(duck, 15)
    report = Report(duck, as_of=evening(18))

    assert report.tables["orders"]["windows"] == [
        *["look_back"] * 3,
        *["learning"] * 4,
        *["pass"] * 5,
        # The next run looked back on these two, but never judged them.
        *["unchecked"] * 2,
        "pass",
        "error",
        *["unchecked"] * 2,
    ]
    assert report.result.checks == {"learning": 4, "pass": 6, "unchecked": 4, "error": 1}
    assert report.tables["orders"]["status"] == "error"


def test_every_window_that_could_not_be_measured_says_so(duck):
    ruled(duck, "orders", H)
    duck.sql("alter table orders rename to elsewhere")
    for first, days in ((0, 2), (2, 1), (4, 3)):
        run(duck, first, days)
    assert Report(duck, as_of=evening(7)).tables["orders"]["windows"] == [
        *["error"] * 3,
        "unchecked",
        *["error"] * 3,
    ]

    duck.sql("alter table elsewhere rename to orders")
    run(duck, 6, 2)
    windows = Report(duck, as_of=evening(8)).tables["orders"]["windows"]
    assert windows == [*["error"] * 3, "unchecked", *["error"] * 2, *["learning"] * 2]


def test_a_table_passes_only_while_it_is_measured(duck):
    ruled(duck, "orders", H)
    run(duck, 27)
    ruled(duck, "new", H)
    ruled(duck, "misspelt", H, time_gradiant="day")

    def statuses(**options):
        return {name: table["status"] for name, table in Report(duck, **options).tables.items()}

    assert statuses(as_of=evening(28)) == {"orders": "pass", "new": "never", "misspelt": "error"}
    assert statuses(as_of=f"{day(29)} 11:00")["orders"] == "pass"
    assert statuses(as_of=f"{day(29)} 13:00")["orders"] == "overdue"
    assert statuses(as_of=evening(40), start=day(20), end=day(28))["orders"] == "overdue"
    assert Report(duck, as_of=evening(28), select="new").result.checks == {"unchecked": 1}

    years_later = Report(duck, as_of=evening(1000))
    assert years_later.tables["orders"]["status"] == "overdue"
    assert years_later.labels("orders")[-1] == "Sun 1 Feb 2026"


def test_a_table_that_is_measured_whole_is_due_once_a_day_has_gone_by(duck):
    duck.daily("customers", [5])
    duck.monitor("customers")
    duck.run(as_of=evening(0))
    statuses = [Report(duck, as_of=evening(at)).tables["customers"]["status"] for at in range(3)]
    assert statuses == ["learning", "learning", "overdue"]


def test_an_old_pass_does_not_speak_for_a_window_that_has_not_ended(duck):
    ruled(duck, "orders", [*H, *H], excluded_recent_periods=0)
    for today, first, status in [(27, 27, "skipped"), (28, 27, "pass"), (45, 45, "skipped")]:
        duck.run(start=day(first), as_of=evening(today))
        assert Report(duck, as_of=evening(today)).tables["orders"]["status"] == status


def test_small_dimension_values_are_charted_only_if_they_have_a_finding(duck):
    rows = [(f"{day(at)} 09:00", f"c{at}") for at in range(4) for _ in range(5 - at)]
    duck.table("orders", '"at" timestamp, code text', rows)
    rules = [{"metric": "row_count", "min": 3, "per_dimension": True}]
    duck.monitor("orders", time_filter="at", dimensions=["code"], max_dimension_values=1, rules=rules)
    flagged = {finding.dimension["code"] for finding in run(duck, 3).findings}
    details = Report(duck, as_of=evening(4)).tables["orders"]["details"]
    assert "c3" in flagged
    assert details["parts"] == ["", *(f"code = {code}" for code in sorted({"c0", *flagged}))]


def test_windows_of_another_cut_are_not_mixed_in(duck):
    ruled(duck, "orders", H)
    run(duck, 27)
    ruled(duck, "explicit", H)
    span = {"dq:time_window_start": f"{day(27)} 06:00", "dq:time_window_end": f"{day(27)} 18:00"}
    duck.run(vars=span)
    report = Report(duck, as_of=evening(28))
    assert report.labels("orders")[-1] == "Sun 1 Feb 2026"
    assert "cut by 43200s in UTC" in report.tables["orders"]["details"]["notes"][0]
    assert report.labels("explicit") == ["2026-02-01 06:00 to 2026-02-01 18:00"]


def test_dbt_tests_count_and_a_skip_is_no_pass(duck):
    duck.monitor("orders", monitored=False)
    store_test_runs(duck, "orders", "mended", ["fail", "pass", "pass"])
    assert Report(duck, as_of=evening(3)).tables["orders"]["status"] == "pass"
    assert Report(duck, as_of=evening(200)).tables["orders"]["status"] == "overdue"

    store_test_runs(duck, "orders", "left_out", ["pass", "skipped"])
    assert Report(duck, as_of=evening(3)).tables["orders"]["status"] == "skipped"
    store_test_runs(duck, "orders", "broken", ["fail", "skipped"])
    report = Report(duck, as_of=evening(3))
    assert report.tables["orders"]["status"] == "fail"
    assert report.result.checks == {"pass": 3, "fail": 2, "skipped": 2}


def leaks(report):
    return [text for text in REVEALED if text in report.text]


def test_rows_are_included_only_on_request(revealing):
    site, _ = revealing
    plain, with_rows = (Report(site, as_of=evening(3), with_rows=wanted).text for wanted in (False, True))
    assert ["visible" in plain, '"failing"' in plain] == [False, False]
    assert ["visible" in with_rows, '"failing"' in with_rows] == [True, True]


def test_what_was_stored_before_a_column_became_private_is_left_out(revealing):
    site, settings = revealing
    assert len(leaks(Report(site, as_of=evening(3), with_rows=True))) == 4

    site.monitor("staff", **settings, private_columns=["salary", "team"])
    report = Report(site, as_of=evening(3), with_rows=True)
    assert leaks(report) == []
    assert "visible" in report.text
    assert '"failing"' in report.text
    assert report.tables["staff"]["windows"] == ["fail"] * 3
    assert report.series("staff", "salary", "nulls_count")[0].tolist() == [0, 0, 0]

    assert run(site, 2).tables[0].status == "error"
    assert leaks(Report(site, as_of=evening(3), with_rows=True)) == []

    allowed = {"table": settings["metrics"]["table"][1:]}
    site.monitor("staff", time_filter="at", metrics=allowed, private_columns=["salary", "team"])
    run(site, 2)
    report = Report(site, as_of=evening(3), with_rows=True)
    assert leaks(report) == []
    assert report.series("staff", None, "notes")[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("metrics", "measured"),
    [([{"payroll": {"sql": "count(salary)"}}], 0), ([], 9)],
    ids=["rewritten and backfilled", "dropped in a run that measured nothing"],
)
def test_a_run_vouches_only_for_the_sql_that_it_accepted(revealing, metrics, measured):
    site, _ = revealing
    site.monitor("staff", time_filter="at", metrics={"table": metrics}, private_columns=["salary", "team"])
    assert run(site, measured, as_of=evening(3)).exit_code("never") == 0
    assert leaks(Report(site, as_of=evening(3))) == []
    assert leaks(Report(site, as_of=evening(3), end=day(1))) == []


def test_a_table_that_left_the_project_keeps_its_incident_but_no_values(revealing):
    site, _ = revealing
    site.nodes.clear()
    ruled(site, "orders", H)
    report = Report(site, as_of=evening(3), with_rows=True)
    assert report.tables["staff"]["status"] == "fail"
    assert leaks(report) == []


def test_nothing_to_report_is_an_error_that_keeps_the_old_file(duck):
    ruled(duck, "orders", H)
    duck.write("report.html", "the old one")
    with pytest.raises(StoreError, match=r"target 'dev' is empty.*`dq run` fills it"):
        Report(duck)
    run(duck, 27)
    for options, error, message in [
        ({"target": "prod"}, StoreError, "target 'prod' is empty"),
        ({"exclude": "orders"}, SettingsError, "No selected table"),
        ({"start": "2999-01-01"}, SettingsError, "lies in the future"),
        ({"start": day(3), "end": day(2)}, SettingsError, "must be after"),
    ]:
        with pytest.raises(error, match=message):
            Report(duck, **options)
    assert (duck.folder / "report.html").read_text() == "the old one"
    with pytest.raises(dq_dagster.ProjectError, match="Could not write"):
        dq_dagster.write_report(duck.folder, **duck.options())


def test_the_command_needs_no_warehouse(duck):
    ruled(duck, "orders", H)
    run(duck, 26, 2)
    (duck.folder / "shop.duckdb").unlink()
    file = duck.folder / "new" / "report.html"
    done = duck.dq("report", "--html", file, "--start", day(27), "--as-of", day(28), "--json")
    assert json.loads(done.stdout) == {
        "path": str(file.resolve()),
        "tables": {"model.shop.orders": "pass"},
        "checks": {"pass": 1},
        "open_incidents": 0,
    }
    assert file.read_text(encoding="utf-8").startswith("<!doctype html>")


NUMBERS = st.floats(allow_infinity=False) | st.integers(-(2**53), 2**53).map(float)


@given(st.lists(st.tuples(NUMBERS, st.floats(), st.floats()), min_size=1, max_size=8))
def test_packing_keeps_what_is_shown(windows):
    packed = unpacked(packed_numbers(np.array(windows).T[:, None]), len(windows))[:, 0].T.tolist()
    for (value, low, high), (kept, kept_low, kept_high) in zip(windows, packed, strict=True):
        assert kept == pytest.approx(value, rel=1e-6, abs=0, nan_ok=True)
        assert kept == value or not value.is_integer()
        if low <= high:
            assert kept_low == pytest.approx(low, abs=(high - low) / 2000 if high > low else 0, rel=0)
            assert kept_low <= kept_high <= high
