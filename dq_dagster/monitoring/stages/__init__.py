"""The stages of a run: plan, measure, judge, explain and store. Each takes and returns frozen values."""
