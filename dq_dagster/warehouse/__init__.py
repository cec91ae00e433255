"""Connections to warehouses, and their SQL. Each module in `engines` states only what differs on its engine."""
