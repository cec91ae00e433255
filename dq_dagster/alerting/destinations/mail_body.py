"""A message as HTML, with charts."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dq_dagster.model.finding import Finding
from dq_dagster.monitoring.traces import read_traces
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.rendering.messages import Message, shortened

_MOST_CHARTS = 5
#: Mail clients cut a long message short without saying what they cut.
_MOST_SECTIONS = 50


class Chart(NamedTuple):
    id: str
    title: str
    png: bytes


def charts_for(message: Message, history: ScreenedHistory) -> dict[int, Chart]:
    """A chart of each section's first metric, by the section's index."""
    from dq_dagster.rendering.charts import chart_png

    charts: dict[int, Chart] = {}
    for at, section in enumerate(message.sections[:_MOST_SECTIONS]):
        problem = next((problem for problem in section.problems if _can_be_drawn(problem.findings[-1])), None)
        if section.is_ending or len(charts) == _MOST_CHARTS or not (problem and problem.baseline):
            continue
        finding = problem.findings[-1]
        assert finding.window_start
        # JSON kept the offset but not the zone, which the dates on the axis need.
        start = finding.window_start.astimezone(ZoneInfo(section.subject.time_zone))
        with history.reading() as tx:
            traces = read_traces(tx, problem.baseline, [replace(finding, window_start=start)])
        if traces and len(traces[0].points) > 1:
            title = shortened(finding.series_title, 200)
            charts[at] = Chart(f"chart{at}.{message.key}@dq", title, chart_png(traces[0]))
    return charts


def _can_be_drawn(finding: Finding) -> bool:
    return bool(finding.window_start and finding.metric) and finding.detail.type != "withheld"


def html_of(message: Message, charts: Mapping[int, Chart]) -> str:
    from jinja2 import Environment, StrictUndefined

    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = templates.from_string(files(__package__).joinpath("mail.html").read_text(encoding="utf-8"))
    shown, rest = message.sections[:_MOST_SECTIONS], message.sections[_MOST_SECTIONS:]
    return template.render(message=message, sections=shown, rest=rest, charts=charts)
