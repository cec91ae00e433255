"""Lasting changes: keeping a detector from learning that a fault is normal. docs/detection.md explains the method."""
