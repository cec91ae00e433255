import os

import pytest

from dq_dagster.errors import ProjectError
from dq_dagster.project.files import replace_file
from dq_dagster.web.page import document

HOSTILE = "</script></title><!--<script>alert(1)</script><img src=x onerror=alert(1)> \u2028 \ud800 é"


def test_data_and_title_stay_text(page, tmp_path):
    replace_file(tmp_path / "new" / "page.html", document(HOSTILE, "chart.js", [], {"name": HOSTILE}))
    page.goto((tmp_path / "new" / "page.html").as_uri())
    assert page.title().startswith("</script></title>")
    assert page.evaluate("JSON.parse(document.getElementById('data').textContent).name.length") == len(
        HOSTILE
    )
    assert page.locator("img").count() == 0
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(ProjectError, match=f"Could not write {tmp_path}"):
        replace_file(tmp_path, "")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        replace_file(pipe, "page")
        assert reader.read() == "page"
