"""One table lives through a series of events, and after each one every screen must show the same state."""

import json
import shutil

import dagster as dg
import pytest
from click.testing import CliRunner
from dagster._core.test_utils import freeze_time

import dq_dagster
from dq_dagster.cli import dq
from dq_dagster.project.context import RunContext
from dq_dagster.publishing.run import run_publishing
from tests.support.dagster import execute, stand_in_definitions
from tests.support.report import Report, evening
from tests.support.site import H, day

TOTALS = {
    "pass": "1 passed",
    "warn": "1 with warnings",
    "fail": "1 failed",
    "error": "1 could not be measured",
}


class Screens:
    """Each door that measures gets its own copy of the history, so that all start from the same past."""

    def __init__(self, site, instance):
        self.site, self.instance, self.clock = site, instance, None
        self.copy = site.folder / "copy"
        self.copied_store = f"sqlite:///{self.copy}/history.db"
        resource = dq_dagster.DqResource(manifest=str(site.options()["manifest"]), store=self.copied_store)
        self.defs = stand_in_definitions(site, resource=resource)

    def run(self, today, status, *, exit_code):
        """Measure through every door, and hold them and the readers to one status."""
        self.clock = evening(today)
        terminal = self._command()
        as_json = self._command("--json")
        scheduled = self.site.run(
            data_interval=(day(today - 1), day(today)), as_of=self.clock, store=self._fresh_copy()
        )
        self._fresh_copy()
        with freeze_time(self.clock):
            built = execute(self.defs, self.instance, dg.AssetSelection.assets("orders"))
        [check] = built.get_asset_check_evaluations()
        result = self.site.run(as_of=self.clock)

        assert terminal.stdout.splitlines()[-1] == f"1 table: {TOTALS[status]}"
        assert {
            "json": json.loads(as_json.stdout)["tables"][0]["status"],
            "python": result.tables[0].status,
            "airflow": scheduled.tables[0].status,
            "dagster": check.metadata["status"].value,
        } == dict.fromkeys(("json", "python", "airflow", "dagster"), status)
        assert {terminal.exit_code, as_json.exit_code, result.exit_code(), scheduled.exit_code()} == {
            exit_code
        }
        assert (check.passed, built.success) == (status == "pass", exit_code == 0)
        reasons = self.read(status)
        return " ".join(terminal.stdout.split()), check, reasons

    def read(self, status):
        """Hold the screens that only read the history to a status. Returns the report's reasons."""
        table = Report(self.site, as_of=self.clock).tables["orders"]
        run_publishing(RunContext.of(**self.site.options(), clock=self.clock), "quality", take_over=False)
        [(published,)] = self.site.sql("select status from quality.re_data_monitored")
        assert (table["status"], published) == (status, status)
        return " ".join(table["reasons"])

    def _command(self, *flags):
        arguments = self.site.command("run", "--as-of", self.clock, "--store", self._fresh_copy(), *flags)
        return CliRunner().invoke(dq, arguments[1:], catch_exceptions=False)

    def _fresh_copy(self):
        shutil.rmtree(self.copy, ignore_errors=True)
        shutil.copytree(self.site.folder / ".dq", self.copy)
        return self.copied_store


@pytest.fixture
def screens(duck, instance):
    duck.daily("orders", H)
    duck.monitor("orders", time_filter="at", blocking=True)
    duck.run(as_of=evening(28))
    return Screens(duck, instance)


def test_bad_days_missed_runs_and_a_dropped_table(duck, screens):
    duck.daily("orders", [100], first=28)
    screens.run(29, "pass", exit_code=0)

    duck.daily("orders", [50], first=29)
    screens.run(30, "fail", exit_code=1)
    dq_dagster.acknowledge_incidents("orders", by="Ann", **duck.options())
    screens.read("fail")

    # An acknowledged incident stays open and shows, but it does not hold up the sound loads after it.
    duck.daily("orders", [100], first=30)
    terminal, _, reasons = screens.run(31, "fail", exit_code=0)
    assert all("3 Feb is still short" in text and "acknowledged" in text for text in (terminal, reasons))
    dq_dagster.resolve_incidents("orders", by="Ann", **duck.options())
    screens.read("pass")

    # Nothing runs for three days, and the second of them is bad.
    duck.daily("orders", [100, 40, 100], first=31)
    terminal, check, reasons = screens.run(34, "fail", exit_code=1)
    assert "Fri 6 Feb 2026 40 rows" in terminal
    assert check.description.startswith("40 rows")
    assert reasons.startswith("Fri 6 Feb 2026 failed.")

    duck.daily("orders", [100], first=34)
    terminal, check, reasons = screens.run(35, "pass", exit_code=0)
    assert "40 rows" not in terminal
    assert all("3 Feb and 6 Feb are still short" in text for text in (terminal, check.description, reasons))

    duck.sql("alter table orders rename to elsewhere")
    screens.run(35, "error", exit_code=2)
    dq_dagster.resolve_incidents("orders", by="Ann", **duck.options())
    screens.read("error")
    assert Report(duck, as_of=evening(35)).tables["orders"]["windows"][-1] == "error"

    duck.sql("alter table elsewhere rename to orders")
    screens.run(35, "pass", exit_code=0)
    assert Report(duck, as_of=evening(35)).tables["orders"]["windows"][-1] == "pass"


def test_a_lasting_change_blocks_until_it_is_called_expected(duck, screens):
    for today in range(29, 36):
        duck.daily("orders", [200], first=today - 1)
        assert duck.run(as_of=evening(today)).exit_code() == 1
    dq_dagster.acknowledge_incidents("orders", by="Ann", **duck.options())
    duck.daily("orders", [200], first=35)
    terminal, check, _ = screens.run(36, "fail", exit_code=1)
    assert "dq incidents expected orders" in terminal
    assert terminal.count("200 rows") == 1
    assert "dq_expected" in check.metadata["if this is expected"].value

    dq_dagster.expect_incidents("orders", by="Ann", note="A new shop", **duck.options())
    assert "expected, says Ann" in screens.read("pass")
    dq_dagster.reopen_incidents("orders", by="Ann", **duck.options())
    screens.read("fail")
    dq_dagster.expect_incidents("orders", by="Ann", **duck.options())
    duck.daily("orders", [200], first=36)
    screens.run(37, "pass", exit_code=0)


def test_a_restated_day_counts_until_a_later_load_is_sound(duck, screens):
    duck.sql(f"""delete from orders where "at"::date = '{day(20)}'""")
    duck.daily("orders", [100], first=28)
    # Running again must not be a way past the block.
    for _ in range(2):
        terminal, check, _ = screens.run(29, "fail", exit_code=1)
        assert "restated 25 Jan had 100 rows, and has 0" in terminal
        assert check.description.startswith("Restated: 25 Jan had 100 rows, and has 0")

    duck.daily("orders", [100], first=29)
    terminal, _, reasons = screens.run(30, "pass", exit_code=0)
    assert all("25 Jan is still empty" in text for text in (terminal, reasons))
