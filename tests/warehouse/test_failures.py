"""An engine's error says what went wrong, and never shows a row's value."""

import re
import traceback
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dq_dagster import WarehouseError
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import NotFound
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.failures import describe_error
from tests.support.postgres import PASSWORD

VALUES = "zebra|7654321"
#: By engine, expressions that fail on a row, and what their errors must say.
ON_A_ROW = {
    "duckdb": {
        "cast(word as int)": "A value of word could not be converted from string to INT32",
        "cast(big as int)": "A value of big could not be converted from INT64 to INT32",
        "cast(word as decimal(4, 1))": "to DECIMAL(4,1)",
        "cast(word as date)": "converted to date",
        "regexp_matches('a', '(' || word)": "A regular expression is not valid",
        "strptime(word, '%Y')": "could not be converted",
        "json_extract('{}', '$.' || word || '[')": "JSON path",
        "timezone(word, now())": "A time zone is not known",
        "big * big * big": "too large",
        "chr(-n)": "InvalidInputException",
        "error(word)": "Run the SQL yourself",
    },
    "postgres": {
        "cast(word as int)": "A value could not be converted to integer",
        "cast(word as json)": "converted to json",
        "cast(word as int[])": "could not be converted",
        "cast(big as int)": "too large or too small for integer",
        "chr(n)": "too large",
        "'a' ~ ('(' || word)": "A regular expression is not valid",
        "timezone(word, now())": "A time zone is not known",
        "n / (n - n)": "divided by zero",
        "cast(word as regclass)": "The table or schema does not exist",
        "cast('a ' || word as regtype)": "syntax error",
        "query_to_xml('select ' || word, true, true, '')": "The column does not exist",
        "current_setting(word)": "SQLSTATE 42704",
    },
}


@pytest.fixture(scope="module")
def warehouse(module_site):
    module_site.table("t", "word text, n int, big bigint", [("zebra", 7654321, 76543210000)])
    module_site.catch_up()
    with closing(connect(RunContext.of(project_dir=module_site.folder).credentials)) as opened:
        yield opened


def error_of(warehouse, sql):
    with pytest.raises(WarehouseError) as raised:
        warehouse.query(sql)
    # A traceback would show a driver's exception that is chained to ours.
    assert not re.search(VALUES, "".join(traceback.format_exception(raised.value, limit=0)))
    return raised.value


def test_an_error_on_a_row_says_its_cause_without_the_value(module_site, warehouse):
    expressions = ON_A_ROW.get(module_site.engine, {"cast(word as integer)": "could not be converted"})
    for expression, expected in expressions.items():
        assert expected in str(error_of(warehouse, f"select {expression} from {module_site.relation('t')}"))


def test_a_missing_column_or_table_is_named(module_site, warehouse):
    no_column = error_of(warehouse, f"select wrod from {module_site.relation('t')}")
    no_table = error_of(warehouse, f"select 1 from {module_site.relation('gone')}")

    assert "wrod" in str(no_column).lower()
    assert (type(no_table), no_table.name.lower()) == (NotFound, "gone")


def test_postgres_says_which_permission_is_missing_and_that_it_timed_out(served):
    user = f"reader_{served.database}"
    served.sql(f"""
        create table t (n int);
        create role {user} login password '{PASSWORD}';
        grant usage on schema main to {user};
        alter role {user} set statement_timeout = '1s'""")
    served.write(
        "profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {**served.target, "user": user}}}}
    )
    with closing(connect(RunContext.of(project_dir=served.folder).credentials)) as warehouse:
        assert "Permission for t was denied" in str(error_of(warehouse, "select n from main.t"))
        assert "a time limit of its own" in str(error_of(warehouse, "select pg_sleep(600)"))


@given(
    st.sampled_from(
        [
            "{}",
            "Could not convert string '{}' to INT32 when casting from source column word",
            "Invalid Input Error: missing ): {}",
            'column "{}" does not exist',
            "permission denied for table {}",
            "syntax error at or near {}",
        ]
    ),
    st.lists(
        st.sampled_from(["zebra", "zebra.word", "word", " ", "'", '"', "\n", " to int", "{0}", "column "])
    ),
)
def test_whatever_a_value_holds_none_of_it_is_shown(message, parts):
    assert "zebra" not in describe_error(message.format("".join(parts)), "select word from t")
