"""The queries that measure a table."""
