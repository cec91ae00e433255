"""The store's tables as they are today. A change here needs a migration.

The column `history` names the history that a row belongs to: its project and its target, as in "shop/prod".
Times are whole seconds since 1970, except `measured_at` and `run_at`, which are in microseconds.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

#: The newest migration.
REVISION = "0004"
#: Not Alembic's default, so that the store can share a database with Dagster's own.
VERSION_TABLE = "dq_version"

metadata = MetaData()

histories = Table(
    "dq_histories",
    metadata,
    Column("history", Text, primary_key=True),
    Column("key", Text, nullable=False),
    Column("is_upgraded", Boolean, nullable=False),
    Column("warehouses", Text, nullable=False),
)

layouts = Table(
    "dq_layouts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("layout", Text, nullable=False),
)

# One row for each window, its numbers packed as little-endian doubles: a row for each number
# would make a run read a hundred times as many.
windows = Table(
    "dq_windows",
    metadata,
    Column("history", Text, primary_key=True),
    Column("table_id", Text, primary_key=True),
    Column("grain", Text, primary_key=True),
    Column("definition", Text, primary_key=True),
    Column("window_start", BigInteger, primary_key=True, autoincrement=False),
    Column("window_end", BigInteger, nullable=False),
    Column("table_name", Text, nullable=False),
    Column("time_zone", Text, nullable=False),
    Column("measured_at", BigInteger, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("begun", Boolean, nullable=False),
    Column("status", Text),
    Column("layout_id", Text, nullable=False),
    Column("left_out", Integer, nullable=False),
    Column("segments", Text),
    Column("findings", Text),
    Column("numbers", LargeBinary, nullable=False),
    Column("bands", LargeBinary),
    Column("troubled", Boolean, nullable=False, server_default=false()),
    Column("details", Text),
    Column("earlier_numbers", LargeBinary),
    Column("profile", LargeBinary),
)

columns = Table(
    "dq_columns",
    metadata,
    Column("history", Text, primary_key=True),
    Column("table_id", Text, primary_key=True),
    Column("snapshot", Text, nullable=False),
)

table_values = Table(
    "dq_table_values",
    metadata,
    Column("history", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("table_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

schema_changes = Table(
    "dq_schema_changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("history", Text, nullable=False),
    Column("table_id", Text, nullable=False),
    Column("seen_at", BigInteger, nullable=False),
    Column("column_name", Text, nullable=False),
    Column("change", Text, nullable=False),
    Column("before", Text),
    Column("after", Text),
)

# A `body` is JSON. The columns beside it are those that queries filter by.
incidents = Table(
    "dq_incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("history", Text, nullable=False),
    Column("table_id", Text, nullable=False),
    Column("resolved_at", BigInteger),
    Column("muted_until", BigInteger),
    Column("windows_start", BigInteger),
    Column("windows_end", BigInteger),
    Column("body", Text, nullable=False),
    Index("dq_incidents_by_table", "history", "table_id"),
)

# The outbox. A run writes notices, not knowing the destinations; a drain makes messages of them.
notices = Table(
    "dq_notices",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("history", Text, nullable=False),
    Column("body", Text, nullable=False),
)

positions = Table(
    "dq_positions",
    metadata,
    Column("history", Text, primary_key=True),
    Column("reader", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

messages = Table(
    "dq_messages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("history", Text, nullable=False),
    Column("destination", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("reply_to", Integer),
    Column("not_before", BigInteger),
    Column("error", Text),
    Column("receipt", Text),
    Column("body", Text, nullable=False),
    Index("dq_messages_by_state", "history", "state"),
)

# Who was told of an incident, and in which message first. They are the ones who hear that it is over.
audiences = Table(
    "dq_audiences",
    metadata,
    Column("incident_id", Integer, primary_key=True, autoincrement=False),
    Column("destination", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("message_id", Integer, nullable=False),
)

test_results = Table(
    "dq_test_results",
    metadata,
    Column("history", Text, primary_key=True),
    Column("test_id", Text, primary_key=True),
    Column("invocation_id", Text, primary_key=True),
    Column("run_at", BigInteger, nullable=False),
    Column("test_name", Text, nullable=False),
    Column("table_id", Text, nullable=False),
    Column("table_name", Text, nullable=False),
    Column("column_name", Text),
    Column("status", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("execution_time", Float),
    Column("message", Text),
    Column("failures_count", BigInteger),
    Column("failures_json", Text),
    Column("failures_table", Text),
    Column("compiled_sql", Text),
    Column("note", Text),
)

samples = Table(
    "dq_samples",
    metadata,
    Column("history", Text, primary_key=True),
    Column("table_id", Text, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("sampled_at", BigInteger, nullable=False),
    Column("rows_json", Text, nullable=False),
)

asset_owners = Table(
    "dq_asset_owners",
    metadata,
    Column("history", Text, primary_key=True),
    Column("table_id", Text, primary_key=True),
    Column("owners", Text, nullable=False),
)

WITH_A_TABLE_ID = tuple(table for table in metadata.sorted_tables if "table_id" in table.c)
