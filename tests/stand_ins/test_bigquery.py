"""What only BigQuery has: jobs, their limits, and tables that must be filtered."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import dq_dagster
from dq_dagster import WarehouseError
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect, credentials_from_url
from dq_dagster.warehouse.engines.bigquery import BigQueryWarehouse
from dq_dagster.warehouse.execution import Cancelled
from tests.stand_ins.bigquery import ENDLESS
from tests.support.branch import Branch
from tests.support.queries import eventually


def test_a_job_has_our_labels_and_the_targets_limits(site, mirror):
    limits = {"maximum_bytes_billed": 10**9, "job_execution_timeout_seconds": 60, "priority": "batch"}
    with closing(connect(Credentials("bigquery", {**site.target, **limits}, command="run"))) as warehouse:
        warehouse.query("select 1")

    [job] = (job["configuration"] for job in mirror.service.jobs.values())
    assert (job["labels"], job["jobTimeoutMs"]) == ({"app": "dq", "command": "run"}, "60000")
    assert (job["query"]["maximumBytesBilled"], job["query"]["priority"]) == ("1000000000", "BATCH")
    assert job["query"]["connectionProperties"] == [{"key": "time_zone", "value": "UTC"}]


def test_cancelling_cancels_the_job(site, mirror):
    with closing(connect(Credentials("bigquery", site.target))) as warehouse, ThreadPoolExecutor() as threads:
        running = threads.submit(warehouse.query, f"select '{ENDLESS}'")
        [job] = eventually(lambda: list(mirror.service.jobs.values()))
        warehouse.cancel()
        with pytest.raises(Cancelled):
            running.result()

    eventually(lambda: job["status"]["state"] == "DONE")
    assert job["status"]["errorResult"]["reason"] == "stopped"


def test_a_table_that_requires_a_partition_filter_is_monitored(site, mirror):
    site.daily("t", [5, 6, 7])
    site.monitor("t", time_filter="at")
    mirror.service.required_filters["main.t"] = "at"
    site.run_day(2)

    assert site.values(2)[None, "row_count"] == 7


def test_reading_such_a_table_whole_is_refused_with_the_fix(site, mirror):
    site.daily("t", [5])
    site.monitor("t")
    mirror.service.required_filters["main.t"] = "at"

    assert "only with a filter on at. Make that column its time_filter" in site.run().tables[0].reason


def test_a_failure_on_a_row_names_the_job_and_not_the_value(site):
    site.table("t", "email text", [("ann@example.com",)])
    site.catch_up()
    with closing(connect(Credentials("bigquery", site.target))) as warehouse:
        with pytest.raises(WarehouseError, match=r"to int64 .* the details under the id \S+") as raised:
            warehouse.query("select cast(email as int64) from main.t")

        assert "ann" not in str(raised.value)


def test_publishing_goes_to_the_targets_project_whichever_one_pays(site, mirror):
    site.daily("t", [5])
    site.monitor("t", time_filter="at")
    site.run_day(0)
    target = {**site.target, "execution_project": "payer"}
    site.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})
    mirror.service.jobs.clear()
    dq_dagster.publish(**site.options())

    jobs = mirror.service.jobs.values()
    loads = [job["configuration"]["load"] for job in jobs if "load" in job["configuration"]]
    assert {job["jobReference"]["projectId"] for job in jobs} == {"payer"}
    assert {load["destinationTable"]["projectId"] for load in loads} == {"shop"}


def test_a_url_connects_through_sqlalchemy(mirror, monkeypatch):
    # Left to itself the dialect would look for Google's credentials.
    monkeypatch.setattr(BigQueryWarehouse, "driver_arguments", {"client": mirror.connect()})
    with closing(connect(credentials_from_url("bigquery://shop?user_supplied_client=True"))) as warehouse:
        assert warehouse.query("select 1, '100%s'").rows == [(1, "100%s")]


def test_a_query_may_have_a_column_without_a_name(site):
    branch = Branch(site)
    branch.tables("id int, note text", [(1, "a")], [(1, "b")])
    query = "select id, max(note) from {{ ref('t') }} group by 1"
    branch.checklist({"type": "query_diff", "params": {"sql_template": query}})
    [check] = branch.diff().checks

    assert check.status == "different", check.reason
