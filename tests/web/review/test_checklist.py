"""Saving the checklist from the page, and approvals."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_dagster import ProjectError
from dq_dagster.diffing.checklist.edits import edit_checklist
from dq_dagster.rendering.diff.markdown import diff_markdown
from dq_dagster.web.review.saved_checks import SavedChecks

WRITTEN = """\
# Ask finance first.
checks:
    # The first.
    -   name: 'One'   # as agreed
        type: query_diff
        params:
            sql_template: |
                select 1
                # not a comment

    # The second.
    - {name: Two, params: {model: b}}  # short
    - description: >
        Folded
        text.
      name: Three
      params: {model: c}

# The end.
github: {repo: acme/shop}
"""
COMMENTS = ["# Ask finance first.", "# The first.", "# The second.", "# The end."]
TEXTS = st.text(min_size=1) | st.sampled_from(
    ["no", "1:30", "a: b # c", "two\n\n  lines", "- x", "end\n", "{{ x }}, ]"]
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("project") / "dq_checklist.yml"


@settings(max_examples=120)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 9), st.sampled_from(["add", "remove", "name", "description", "unset"]), TEXTS
        ),
        max_size=5,
    )
)
def test_any_edits_give_what_was_asked_and_keep_the_comments(file, edits):
    file.write_text(WRITTEN)
    wanted = yaml.safe_load(WRITTEN)["checks"]
    for number, action, text in edits:
        at, entry = len(wanted), {"name": text, "params": {"sql_template": text}}
        if wanted and action != "add":
            at = number % len(wanted)
            without = {name: value for name, value in wanted[at].items() if name != "description"}
            entry = {"remove": None, "unset": without}.get(action, {**wanted[at], action: text})
        edit_checklist(file, lambda _, edit=(at, entry): edit)
        wanted[at : at + 1] = [entry] if entry else []
    saved = file.read_text(encoding="utf-8")
    assert yaml.safe_load(saved) == {"checks": wanted or None, "github": {"repo": "acme/shop"}}
    assert all(comment in saved for comment in COMMENTS)


def test_only_the_edited_line_changes(file):
    file.write_bytes(WRITTEN.replace("\n", "\r\n").encode())
    edit_checklist(file, lambda entries: (0, {**entries[0], "approved": "r1"}))
    expected = WRITTEN.replace("agreed\n", "agreed\n        approved: r1\n")
    assert file.read_bytes() == expected.replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    "text", [None, "", "# Mine.", "checks:", "checks: []  # Mine.\n", "checks: [{name: a}]\n"]
)
def test_a_first_entry_is_added_to_any_empty_start(tmp_path, text):
    if text is not None:
        (tmp_path / "dq_checklist.yml").write_text(text)
    saved = SavedChecks(tmp_path, None)
    saved.add({"name": "new"})
    assert list(saved.read().values())[-1].name == "new"
    assert ("# Mine." in saved.home.read_text()) == ("# Mine." in (text or ""))


@pytest.mark.parametrize("text", ["checks: [", "checks: 3", "- 1", "checks:\n  - &a\n    name: a\n  - *a\n"])
def test_a_file_that_cannot_be_edited_safely_is_left_alone(tmp_path, text):
    (tmp_path / "list.yml").write_text(text)
    with pytest.raises(ProjectError, match=r"left as it is|line 2 is not valid YAML"):
        edit_checklist(tmp_path / "list.yml", lambda _: (0, {"name": "b"}))
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]


def test_a_hand_edit_during_a_save_is_kept(file):
    file.write_text("checks:\n  - name: a\n")

    def edit(entries):
        if len(entries) == 1:
            file.write_text("checks:\n  - name: a\n  - name: by hand\n")
        return len(entries), {"name": "from the page"}

    edit_checklist(file, edit)
    assert file.read_text() == "checks:\n  - name: a\n  - name: by hand\n  - name: from the page\n"


def test_a_note_that_was_rewritten_by_hand_is_not_overwritten(file):
    file.write_text(WRITTEN)
    saved = SavedChecks(file.parent, None)
    key = list(saved.read())[1]
    file.write_text(
        WRITTEN.replace("{name: Two,", "{name: Two, description: mine,").replace(
            "checks:", "checks:\n    - name: New"
        )
    )
    for now in ({"description": "the page's"}, None):
        with pytest.raises(ProjectError, match="just been changed"):
            saved.change(key, {"description": ""}, now)
    saved.change(key, {"name": "Two"}, {"name": "Renamed"})
    assert (saved.read()[key].name, saved.read()[key].description) == ("Renamed", "mine")


def test_an_approval_lapses_when_values_change_even_if_the_counts_do_not(branch, serve):
    branch.tables(
        "id int, nut text", [(1, "walnut"), (2, "almond")], [(1, "walnut"), (2, "pecan")], diff_key="id"
    )
    branch.checklist({"type": "value_diff", "params": {"model": "t"}})
    client = serve(**branch.options())
    board = client.settled()
    [entry] = board["checklist"]["entries"]
    client.ask(
        "change_check",
        entry=entry["id"],
        was={},
        now={"approved": board[f"run/{entry['run']}"]["fingerprint"]},
    )

    branch.declare("t", sql="select 2 -- a comment", diff_key="id")
    assert [branch.diff(**options).checks[0].approval for options in ({}, {"samples": 1})] == ["approved"] * 2
    branch.site.sql("update main.t set nut = 'hazel' where id = 2")
    result = branch.diff(with_page=True)
    assert (result.checks[0].approval, result.exit_code()) == ("lapsed", 0)
    assert "t differs; 1 approval lapsed" in diff_markdown(result)
    assert "hazel" not in result.page + str(result.to_dict())
