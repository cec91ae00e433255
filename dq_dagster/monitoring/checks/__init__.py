"""Holding measured windows to rules and detectors."""
