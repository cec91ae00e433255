"""What a statement would read on a columnar warehouse that has a partition for each day."""

import sqlglot
from sqlglot import exp

#: BigQuery's sizes, by which it bills. Any other value takes 8 bytes, and a NULL none.
_SIZES = {"VARCHAR": "2 + strlen({})", "BOOLEAN": "1", "DECIMAL": "16"}


def bytes_read(site, table, statements):
    """The size of every column that each statement names, over the rows that its WHERE leaves.

    The table is on DuckDB, and the statements filter on its time column alone.
    """
    types = {name: type_.partition("(")[0] for name, type_, *_ in site.sql(f"describe {table}")}
    total = 0
    for statement in statements:
        query = sqlglot.parse_one(statement, "duckdb")
        if isinstance(query, exp.Query):
            query = next(t for t in query.find_all(exp.Table) if t.name == table).parent_select
            names = {column.name for column in query.find_all(exp.Column)} & types.keys()
            sizes = " + ".join(
                f"case when {name} is null then 0 else {_SIZES.get(types[name], '8').format(name)} end"
                for name in names
            )
            where = query.find(exp.Where).sql("duckdb")
            total += site.sql(f"select coalesce(sum({sizes}), 0) from {table} {where}")[0][0]
    return total
