"""A checklist that is not read, because of its name or its folder, is a broken check."""

import pytest

from dq_dagster.diffing.checklist.file import BrokenCheck, read_checklists

CHECKS = "checks:\n- name: Orders stay the same\n  expect: same\n"


def problems(folder, *names, given=None, text=CHECKS):
    (folder / ".git").mkdir()
    (project := folder / "shop").mkdir()
    for name in names:
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    checks = read_checklists(project, given and project / given)
    return [check.reason for check in checks if isinstance(check, BrokenCheck)]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "dq-checklist.yml",
            "DQ Checklist.YML",
            ".dq_checklist.yml",
            "dq_checklists.yml",
            "dq_cheklist.yml",
        ),
        *("dq_checklist", "dq_checklist.json", "dq_checklist.yml.txt", "checklist.yml", "dq_checks.yaml"),
        *("recce.yaml", "tests/dq_checklist.yml", ".github/dq_checklist.yml", "../dq_checklist.yml"),
    ],
)
def test_a_misnamed_checklist_is_named(tmp_path, name):
    [problem] = problems(tmp_path, name)

    assert problem.startswith(f"{name} is not read. Keep its checks in dq_checklist.yml")


@pytest.mark.parametrize(
    "names",
    [
        ("dq_checklist.yml", "dq_checklist2.yml", "checklist.yml"),
        ("dq_checklist.yml.bak", "dq_checklist.example.yml", "dq_checklist_nightly.yml", "checks.yml"),
        ("other/dbt_project.yml", "other/dq_checklist.yml"),
    ],
)
def test_backups_and_other_checklists_are_left_alone(tmp_path, names):
    assert problems(tmp_path, *names) == []


def test_a_file_of_any_name_may_be_given(tmp_path):
    assert problems(tmp_path, "dq-checklist.yml", given="dq-checklist.yml") == []


def test_another_tools_file_is_left_alone(tmp_path):
    names = ("checklist.yml", "dq.yml", "ci/recce.yml", "bin/recce", "requirements/recce.txt")

    assert problems(tmp_path, *names, text="jobs: {}") == []


def test_saved_output_is_left_alone(tmp_path):
    assert problems(tmp_path, "dq.json", "target/recce.json", text='{"models": [], "checks": []}') == []
