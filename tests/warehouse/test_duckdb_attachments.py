"""Diffs that run at once in one process, and share what is attached to the branch's DuckDB file."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import duckdb
import pytest

from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect

TABLE = '"shop"."main"."t"'


@pytest.fixture
def open_side(tmp_path):
    """Opens FOLDER/shop.duckdb, whose one table holds the folder's name."""
    with ExitStack() as stack:

        def open_(folder):
            file = tmp_path / folder / "shop.duckdb"
            if not file.exists():
                file.parent.mkdir()
                with duckdb.connect(file) as database:
                    database.execute(f"create table t as select '{folder}' as side")
            return stack.enter_context(closing(connect(Credentials("duckdb", {"path": str(file)}))))

        yield open_


def side_at(warehouse, address):
    return warehouse.query(f"select side from {address}").rows[0][0]


def test_connections_may_attach_one_base_at_the_same_moment(open_side):
    base = open_side("base")
    for _ in range(10):
        branches = [open_side("branch") for _ in range(8)]
        together = threading.Barrier(len(branches))

        def read_base(branch, together=together):
            together.wait()
            with closing(branch):
                return side_at(branch, branch.address_of(TABLE, base))

        with ThreadPoolExecutor(len(branches)) as pool:
            assert set(pool.map(read_base, branches)) == {"base"}


def test_a_base_stays_attached_until_its_last_user_closes(open_side):
    base, first, second, onlooker = open_side("base"), *(open_side("branch") for _ in range(3))
    first.address_of(TABLE, base)
    address = second.address_of(TABLE, base)
    first.close()
    assert side_at(second, address) == "base"
    second.close()
    assert onlooker.query("select database_name from duckdb_databases() where not internal").rows == [
        ("shop",)
    ]


def test_one_base_is_never_read_in_place_of_another(open_side):
    first, second = open_side("branch"), open_side("branch")
    assert side_at(first, first.address_of(TABLE, open_side("production"))) == "production"
    assert second.address_of(TABLE, open_side("staging")) is None
