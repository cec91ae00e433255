"""Writing a report, and reading back all that is in the file."""

import base64
import json
import re
import zlib
from datetime import datetime, time

import numpy as np

import dq_dagster
from dq_dagster.history import History
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.moments import UTC
from dq_dagster.project.context import RunContext
from tests.support.site import day


def evening(offset):
    """Late enough for the day before to be due."""
    return datetime.combine(day(offset), time(18), UTC)


def inflated(block):
    return zlib.decompress(base64.b64decode(block))


def unpacked(block, windows):
    """[value, low or high; series; window]"""
    planes = np.frombuffer(inflated(block), np.uint8).reshape(8, -1)
    return planes.T.copy().view("<f8").reshape(3, -1, windows)


class Report:
    def __init__(self, site, **options):
        self.result = dq_dagster.write_report(site.folder / "report.html", **site.options(), **options)
        self.address = self.result.path.as_uri()
        text = self.result.path.read_text(encoding="utf-8")
        self.data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
        self.tables = {table["name"]: table for table in self.data["tables"]}
        for table in self.tables.values():
            if "details" in table:
                table["details"] = json.loads(inflated(table["details"]))
                table["numbers"] = [unpacked(block, len(table["windows"])) for block in table["numbers"]]

    @property
    def text(self):
        """Everything, decoded."""
        return json.dumps(self.data, default=np.ndarray.tolist, ensure_ascii=False)

    def labels(self, name):
        return self.data["timelines"][self.tables[name]["timeline"]]["labels"]

    def series(self, name, column, metric, part=""):
        """Values, lows and highs."""
        table = self.tables[name]
        at = [series[:2] for series in table["details"]["series"]].index([column, metric])
        return table["numbers"][table["details"]["parts"].index(part)][:, at]


def store_test_runs(site, table, name, statuses, *, first=0, sql="select 1", **fields):
    """One run of a generic dbt test on each of some days."""
    test_id, table_id = f"test.shop.{name}", f"model.shop.{table}"
    site.nodes[test_id] = {
        "unique_id": test_id,
        "resource_type": "test",
        "name": name,
        "test_metadata": {"name": "generic"},
        "depends_on": {"nodes": [table_id]},
    }
    results = [
        DbtTestResult(
            test_id=test_id,
            test_name=name,
            table_id=table_id,
            table_name=table,
            column_name=None,
            invocation_id=f"run {offset}",
            run_at=evening(offset),
            status=status,
            severity="error",
            compiled_sql=sql,
            **({} if status == "pass" else fields),
        )
        for offset, status in enumerate(statuses, start=first)
    ]
    with History.open(RunContext.of(**site.options())) as history, history.writing() as tx:
        tx.tests.write(results)
