"""Which values may leave the warehouse, and which stored ones may be shown."""
