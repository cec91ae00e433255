"""Bands are learnt for many windows at once, also while a change lasts."""

from unittest.mock import patch

from dq_dagster.monitoring.detectors.lasting import batches
from tests.support.measured import Measured


def test_a_backfill_through_a_long_change_calls_the_detector_a_few_times():
    table = Measured([400] * 300, avg=[50] * 30 + [5000] * 270)
    with patch.object(batches, "learn_bands", wraps=batches.learn_bands) as learn_bands:
        assert table.found(0) == list(range(30, 300))
    assert learn_bands.call_count < 15
