"""Moved to guard.py."""

from dq_dagster.warehouse.guard import without_last_semicolons

__all__ = ["without_last_semicolons"]
