"""Saved diffs, with what is expected of each."""
