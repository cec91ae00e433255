import duckdb
import pytest

from dq_dagster.explaining.sums import read_sums
from dq_dagster.warehouse.engines.duckdb import DuckDBDialect

ROWS = "(values (1, 10, 'ok'), (4, 20, 'bad'), (null, 5, 'bad'), (7, null, null)) rows(a, b, state)"


@pytest.mark.parametrize(
    "metric",
    [
        "sum(a)",
        "(sum(a) * 1.0 / sum(b))",
        "100 * sum(a) / nullif(sum(b), 0)",
        "cast(sum(a) as double) / count(*)",
        "sum(a)::double / count(b) / 60",
        "coalesce(sum(a * b), 0) - 2 * sum(b)",
        "1 - sum(a) / sum(b)",
        "-avg(a)",
        "avg(case when state = 'bad' then 1.0 else 0 end)",
        "count(*) filter (where state = 'bad') / count(*)",
        "count_if(a > 1 or b > 100) -- large\n",
        "case when sum(b) = 0 then null else sum(a) / sum(b) end",
        "if(sum(b) > 0, sum(a) / sum(b), 0)",
    ],
)
def test_the_sums_over_rows_give_the_metric(metric):
    quantity = read_sums(metric, DuckDBDialect())
    total = f"{quantity.factor} * sum({quantity.amount})"
    rebuilt = f"{total} / sum({quantity.weight})" if quantity.is_ratio else total
    [(original, same)] = duckdb.sql(f"select ({metric}), {rebuilt} from {ROWS}").fetchall()
    assert float(same) == pytest.approx(float(original))


@pytest.mark.parametrize(
    "metric",
    [
        "median(a)",
        "max(a)",
        "count(distinct a)",
        "sum(a) * sum(b)",
        "1 / sum(a)",
        "avg(a) - avg(b)",
        "sum(a) + 1",
        "3",
        "sum(",
    ],
)
def test_anything_else_is_no_sum(metric):
    assert read_sums(metric, DuckDBDialect()) is None
