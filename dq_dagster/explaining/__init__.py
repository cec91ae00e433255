"""Looks for what lies behind a finding or a diff: a segment, some hours, a change of code, a table upstream."""
