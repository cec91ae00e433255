"""YAML as editors save it and people paste it gives the same result, or an error that names the cause."""

import pytest

from dq_dagster import ProjectError
from dq_dagster.diffing.checklist.edits import edit_checklist
from dq_dagster.diffing.checklist.file import read_checklist
from dq_dagster.project.files import read_yaml

CHECKLIST = """\
checks:
  - name: Café
    params: {model: orders}
    expect: same
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "dq_checklist.yml"


def add_one(entries):
    return len(entries), {"name": "new"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "  \r\n"])
def test_what_editors_add_is_read_and_kept(file, encoding, line_end):
    file.write_bytes(saved := CHECKLIST.replace("\n", line_end).encode(encoding))
    edit_checklist(file, add_one)

    assert [(check.name, bool(check.expect)) for check in read_checklist(file)] == [
        ("Café", True),
        ("new", False),
    ]
    assert file.read_bytes().startswith(saved)


def test_utf_16_is_read_but_not_edited(file):
    file.write_bytes(saved := CHECKLIST.encode("utf-16"))
    with pytest.raises(ProjectError, match="Save it as UTF-8"):
        edit_checklist(file, add_one)

    assert (read_checklist(file)[0].params.model, file.read_bytes()) == ("orders", saved)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CHECKLIST.replace("\n  ", "\n\xa0\xa0"), "no-break spaces"),
        (CHECKLIST.replace("name: ", "name:\xa0"), "no-break spaces"),
        (CHECKLIST.replace("    params", "\tparams"), "its tabs"),
        (f"```yaml\n{CHECKLIST}```\n", "code fence"),
        (CHECKLIST * 2, "line 5 is not valid YAML: 'checks' is repeated"),
        (CHECKLIST + "    params: {model: items}\n", "'params' is repeated"),
        (CHECKLIST.replace("    expect", "expect"), "'expect' outside any check"),
        (CHECKLIST.replace("Café", "2026-02-30"), "a date or a number that cannot be"),
    ],
)
def test_no_check_or_expectation_is_lost_in_silence(file, text, cause):
    file.write_text(text, encoding="utf-8")
    [broken] = read_checklist(file)

    assert cause in broken.reason


def test_a_key_may_repeat_a_merged_one_and_in_dbts_files_any(file):
    file.write_text("usual: &usual {name: a, expect: same}\nchecks:\n  - {<<: *usual, name: b}\n")
    assert [(check.name, check.expect.is_same) for check in read_checklist(file)] == [("b", True)]

    file.write_text("name: a\nname: b\n")
    assert read_yaml(file) == {"name": "b"}
