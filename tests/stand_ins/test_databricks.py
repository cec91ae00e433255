"""dbt-databricks and the SQLAlchemy dialect are real here. The driver's connection is a mock, which runs no SQL."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import pyarrow
import pytest
from databricks.sql.client import Connection, Cursor
from databricks.sql.exc import ServerOperationError

from dq_dagster import WarehouseError
from dq_dagster.warehouse.connection import Credentials, MissingRelation
from dq_dagster.warehouse.engines import connect, credentials_from_url, open_writer
from dq_dagster.warehouse.execution import Cancelled
from tests.stand_ins import keep_to_loopback

PATH = "/sql/1.0/warehouses/made-up"
TARGET = {"type": "databricks", "host": "127.0.0.1", "http_path": PATH, "token": "made-up", "schema": "main"}


@pytest.fixture
def driver(monkeypatch):
    keep_to_loopback()
    # The adapter would ask the host what kind of workspace it is.
    monkeypatch.setattr("dbt.adapters.databricks.connections.check_spog_preconditions", mock.Mock())
    monkeypatch.setattr("dbt.adapters.databricks.credentials.Config", mock.Mock())
    opened = mock.Mock(return_value=mock.create_autospec(Connection, instance=True))
    opened.cursor = opened.return_value.cursor.return_value = mock.create_autospec(Cursor, instance=True)
    opened.cursor.description = None
    monkeypatch.setattr("databricks.sql.connect", opened)
    return opened


@pytest.mark.parametrize("opening", [connect, open_writer])
@pytest.mark.parametrize("url", [None, f"databricks://token:made-up@127.0.0.1?http_path={PATH}"])
def test_a_session_sends_no_telemetry_and_sets_only_its_zone(driver, url, opening):
    with closing(opening(credentials_from_url(url) if url else Credentials("databricks", TARGET))):
        gc.collect()
        driver.return_value.close.assert_not_called()

    given = driver.call_args.kwargs
    assert (given["http_path"], given["enable_telemetry"]) == (PATH, False)
    assert [call.args[0].split("\n")[1] for call in driver.cursor.execute.call_args_list] == [
        "set time zone 'UTC'"
    ]
    driver.return_value.close.assert_called_once()


def test_the_session_is_tagged(driver):
    connect(Credentials("databricks", TARGET, command="run")).close()

    assert "app:dq,command:run" in driver.call_args.kwargs["session_configuration"]["QUERY_TAGS"]


def test_nan_is_kept_apart_from_null(driver):
    with closing(connect(Credentials("databricks", TARGET))) as warehouse:
        driver.cursor.description = [("x", "double")]
        driver.cursor.fetchall_arrow.return_value = pyarrow.table({"x": [float("nan"), None]})

        assert str(warehouse.query("select x from t").rows) == "[(nan,), (None,)]"


def test_cancelling_reaches_the_cursor_that_runs(driver):
    started, cancelled = threading.Event(), threading.Event()
    with closing(connect(Credentials("databricks", TARGET))) as warehouse, ThreadPoolExecutor() as threads:
        driver.cursor.execute.side_effect = lambda _: started.set() or cancelled.wait(600)
        driver.cursor.cancel.side_effect = cancelled.set
        running = threads.submit(warehouse.query, "select 1")
        assert started.wait(600)
        warehouse.cancel()
        with pytest.raises(Cancelled):
            running.result()

    assert cancelled.is_set()


@pytest.mark.parametrize(
    ("message", "error", "said"),
    [
        (
            "[TABLE_OR_VIEW_NOT_FOUND] The table or view `shop`.`main`.`t` cannot be found. SQLSTATE: 42P01",
            MissingRelation,
            "does not exist",
        ),
        ("[UNRESOLVED_COLUMN] `nope` cannot be resolved. SQLSTATE: 42703; line 1", WarehouseError, "`nope`"),
        (
            "[CAST_INVALID_INPUT] The value 'ann@example.com' SQLSTATE: 22018",
            WarehouseError,
            "CAST_INVALID_INPUT",
        ),
    ],
)
def test_an_error_is_explained_without_a_rows_value(driver, message, error, said):
    with closing(connect(Credentials("databricks", TARGET))) as warehouse:
        driver.cursor.execute.side_effect = ServerOperationError(message)
        with pytest.raises(error, match=said) as raised:
            warehouse.columns("`shop`.`main`.`t`")

    assert "ann@" not in str(raised.value)
