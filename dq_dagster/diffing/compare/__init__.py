"""Comparing one table's rows on the two sides."""
