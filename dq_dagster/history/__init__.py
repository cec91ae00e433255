"""What was measured, found and told, kept in SQLite or Postgres. All of the history's SQL is in this package."""

from dq_dagster.history.history import History
from dq_dagster.history.transaction import Transaction

__all__ = ["History", "Transaction"]
