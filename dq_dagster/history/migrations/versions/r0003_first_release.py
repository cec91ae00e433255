"""The format of the first release. No earlier one was released."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Float, Integer, LargeBinary, Text

revision = "0003"
down_revision = None


def upgrade() -> None:
    _create_measurements()
    _create_alerts()
    op.create_table(
        "dq_test_results",
        *_key("environment", "test_id", "invocation_id"),
        Column("run_at", BigInteger, nullable=False),
        *_required("test_name", "table_id", "table_name", "status", "severity"),
        Column("execution_time", Float),
        Column("failures_count", BigInteger),
        *_optional("column_name", "message", "failures_json", "failures_table", "compiled_sql", "note"),
    )
    op.create_table(
        "dq_samples",
        *_key("environment", "table_id"),
        *_required("table_name", "rows_json"),
        Column("sampled_at", BigInteger, nullable=False),
    )
    op.create_table("dq_asset_owners", *_key("environment", "table_id"), *_required("owners"))


def _create_measurements() -> None:
    op.create_table("dq_layouts", *_key("id"), *_required("layout"))
    op.create_table(
        "dq_windows",
        *_key("environment", "table_id", "grain", "definition"),
        Column("window_start", BigInteger, primary_key=True, autoincrement=False),
        Column("window_end", BigInteger, nullable=False),
        *_required("table_name", "time_zone"),
        Column("measured_at", BigInteger, nullable=False),
        *(Column(name, Boolean, nullable=False) for name in ("complete", "begun")),
        *_optional("status"),
        *_required("layout_id"),
        Column("left_out", Integer, nullable=False),
        *_optional("segments", "findings"),
        Column("numbers", LargeBinary, nullable=False),
        Column("bands", LargeBinary),
    )
    op.create_table("dq_columns", *_key("environment", "table_id"), *_required("snapshot"))
    op.create_table(
        "dq_schema_changes",
        Column("id", Integer, primary_key=True),
        *_required("environment", "table_id"),
        Column("seen_at", BigInteger, nullable=False),
        *_required("column_name", "change"),
        *_optional("before", "after"),
    )


def _create_alerts() -> None:
    op.create_table(
        "dq_incidents",
        Column("id", Integer, primary_key=True),
        *_required("environment", "table_id", "body"),
        *(
            Column(name, BigInteger)
            for name in ("resolved_at", "muted_until", "windows_start", "windows_end")
        ),
    )
    op.create_index("dq_incidents_by_table", "dq_incidents", ["environment", "table_id"])
    op.create_table("dq_notices", Column("id", Integer, primary_key=True), *_required("environment", "body"))
    op.create_table("dq_positions", *_key("environment", "reader"), *_required("body"))
    op.create_table(
        "dq_messages",
        Column("id", Integer, primary_key=True),
        *_required("environment", "destination", "address", "state", "body"),
        Column("reply_to", Integer),
        Column("not_before", BigInteger),
        *_optional("error", "receipt"),
    )
    op.create_index("dq_messages_by_state", "dq_messages", ["environment", "state"])
    op.create_table(
        "dq_audiences",
        Column("incident_id", Integer, primary_key=True, autoincrement=False),
        *_key("destination", "address"),
        Column("message_id", Integer, nullable=False),
    )


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _optional(*names: str) -> list[Column[str]]:
    return [Column(name, Text) for name in names]
