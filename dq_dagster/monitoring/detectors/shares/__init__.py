"""The detector of what totals and averages hide: categories, keys, formats and the hours of the day.

Every piece of evidence is a share of a window's rows, and one model judges them all. docs/detection.md explains it.
"""
