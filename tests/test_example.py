"""The demo, and then its definitions under a real daemon."""

import re
import runpy
import shutil
import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import duckdb
import pytest

from tests.support.dagster import QUIET, requests_of, running_daemon
from tests.support.services import words
from tests.support.site import PROGRAMS

ROOT = Path(__file__).parents[1]
PLANTED = {
    ("orders", 40): r"\d+ rows; ",
    ("payments", 25): "50% of rows repeat another row",
    ("orders", 20): r"Restated: \d+ \w+ had \d+ rows, and has \d+",
    ("page_views", 18): "0 rows",
    ("orders", 12): "email is null",
    ("payments", 9): "method = 'voucher' has no rows",
    ("orders", 7): "country = NZ: 0 rows",
    ("page_views", 5): "load_ms averages",
    ("payments", 1): "amount averages",
}


class Demo(NamedTuple):
    folder: Path
    output: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    built = shutil.ignore_patterns(".dq", "target", "logs", "dbt_packages", "*.duckdb")
    shutil.copytree(ROOT / "dbt_example", folder / "dbt_example", ignore=built)
    shutil.copytree(ROOT / "dbt_package", folder / "dbt_package")
    shutil.copy(ROOT / "definitions.py", folder)
    (folder / "home").mkdir()
    (folder / "home" / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAGSTER_HOME", str(folder / "home"))
        patch.setenv("PATH", str(PROGRAMS), prepend=":")
        # Loading the definitions sets it.
        patch.setenv("SHOP_DAY", "")
        command = [sys.executable, "-m", "dbt_example.demo"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stderr[-3000:]
        yield Demo(folder, finished.stdout)


def load_definitions(demo):
    return runpy.run_path(str(demo.folder / "definitions.py"))["defs"]


def shop_day(demo):
    return date.fromisoformat((demo.folder / "dbt_example" / ".dq" / "shop_day").read_text())


def test_the_demo_finds_every_planted_incident_and_little_else(demo):
    found = {}
    for table, lines in re.findall(r"(?m)^(\w+)\n((?:  .*\n)+)", demo.output):
        for day, message in re.findall(r"(?m)^  (\d{4}-\d\d-\d\d)  (.*)", lines):
            found[table, (shop_day(demo) - date.fromisoformat(day)).days] = message
    assert {
        key: bool(re.match(start, found.get(key, ""))) for key, start in PLANTED.items()
    } == dict.fromkeys(PLANTED, True)
    # Payments follow orders, so the partial load shows there too. The load times stay at their new level.
    followers = {("payments", 40), *(("page_views", ago) for ago in range(1, 5))}
    assert len(set(found) - set(PLANTED) - followers) <= 1


def test_the_demo_calls_the_lasting_change_expected_and_announces_the_rest(demo):
    assert "The web team marked it expected: The new cache" in demo.output
    assert re.findall(r"(?m)^> (\w+): warning, still open", demo.output) == ["orders", "payments"]
    assert re.search(r"amount averages .*\n> +Where: .* method = wallet", demo.output)


def test_the_example_calls_the_dbt_packages_filter_macros(demo):
    [warehouse] = (demo.folder / "dbt_example").glob("*.duckdb")
    with duckdb.connect(warehouse, read_only=True) as shop:
        stock = shop.sql("select units from stock order by product_id").fetchall()
        recounts = shop.sql("select units, attempt, attempts from recounts order by counted_at").fetchall()
    assert stock == [(240,), (310,), (58,), (19,), (96,)]
    assert recounts == [(31, 1, 2), (310, 2, 2), (17, 1, 2), (19, 2, 2)]


def test_the_first_partition_stays_when_midnight_passes(demo):
    file = demo.folder / "dbt_example" / ".dq" / "shop_day"
    today = file.read_text()
    file.write_text("2026-03-02")
    try:
        partitions = load_definitions(demo).resolve_job_def("dq_monitor_day").partitions_def
    finally:
        file.write_text(today)
    assert partitions.get_first_partition_key() == "2026-01-01"


def wait_for_a_tick(demo, instance):
    began, deadline = time.time(), time.monotonic() + 300
    while time.monotonic() < deadline:
        for state in instance.all_instigator_state():
            ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, after=began)
            if ended := [tick for tick in ticks if tick.status.value != "STARTED"]:
                assert [tick.error for tick in ended if tick.error] == []
                return
        time.sleep(0.2)
    pytest.fail((demo.folder / "daemon.log").read_text())


def test_a_real_daemon_repeats_no_alert_and_tells_of_the_repair(demo, web, mailbox, send_to):
    def about_payments():
        """What Slack and the finance team's mailbox have been told."""
        mails = [mail for mail in mailbox.mails if mail["To"] == "finance@example.com"]
        pattern = re.compile(r"payments\W+(warning|recovered)\W+(still open\W+)?incident")
        return [
            [match[1] for match in map(pattern.search, texts) if match]
            for texts in (map(words, web.hook), (mail.get_body("plain").get_content() for mail in mails))
        ]

    send_to(web.variables("hook"), mailbox.variables())
    defs, project_file = load_definitions(demo), demo.folder / "dbt_example" / "dbt_project.yml"
    with dg.DagsterInstance.get() as instance:
        requests_of(defs, instance, "dq_alerts")
        assert about_payments() == [["warning"]] * 2
        with running_daemon(demo.folder):
            wait_for_a_tick(demo, instance)
            assert about_payments() == [["warning"]] * 2

            project_file.write_text(project_file.read_text().replace("incidents: true", "incidents: false"))
            defs.resolve_job_def("build_shop").execute_in_process(QUIET, instance=instance)
            wait_for_a_tick(demo, instance)
    assert about_payments() == [["warning", "recovered"]] * 2
    assert "<!subteam^S0EXAMPLE>" in words(web.hook[0])
