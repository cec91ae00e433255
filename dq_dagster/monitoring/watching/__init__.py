"""Noticing what no single window shows: a past that changes, rows without a time, a table that stands still."""
