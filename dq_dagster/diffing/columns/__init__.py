"""Comparing one column's type and distribution on the two sides."""
