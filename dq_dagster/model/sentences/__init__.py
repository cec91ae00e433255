"""The words behind a value's `message`. They are made from its fields each time, and are never stored."""
