"""Where a model's changed, added and removed rows lie."""
