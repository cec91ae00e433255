"""A diff in words, tables and graphs."""
