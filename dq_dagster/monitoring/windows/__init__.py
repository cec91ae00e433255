"""Which spans of time a run is about."""
