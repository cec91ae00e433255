"""The values that pass between packages. Nothing here reads or writes, and their sentences come from `wording`."""
