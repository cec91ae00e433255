import pytest

from dq_dagster.alerting.destinations import slack
from tests.support.services import mail_server, web_server


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(slack, "SECONDS_BETWEEN_MESSAGES", 0)
    with web_server() as server:
        yield server


@pytest.fixture
def mailbox(tmp_path):
    with mail_server(tmp_path) as box:
        yield box


@pytest.fixture
def send_to(monkeypatch):
    """Sets destinations, as a user would."""

    def set_variables(*groups, **single):
        for variables in (*groups, single):
            for name, value in variables.items():
                monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture
def pager(duck, web, send_to):
    """Alerts are on. Each call drains, and returns a list of (table, event) for each new message."""
    from dq_dagster import notify

    send_to(web.variables("pager"))

    def drain(**options):
        before = len(web.pages)
        assert notify(**duck.options(), **options).failures == []
        return [[(i["table"], i["event"]) for i in page["incidents"]] for page in web.pages[before:]]

    assert drain() == []
    return drain
