"""The history keeps the project's code small, and gives back each revision that it still has."""

from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine

from dq_dagster.history import code_revisions, schema
from dq_dagster.history.code_revisions import CodeRevisions

KEPT = 2
STATES = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["1", "2", "é"]), min_size=1)


@settings(max_examples=40)
@given(st.lists(STATES, min_size=1, max_size=10))
def test_a_kept_revision_reads_as_it_was_recorded_and_older_ones_take_no_room(monkeypatch, states):
    monkeypatch.setattr(code_revisions, "KEPT_REVISIONS", KEPT)
    with create_engine("sqlite://").begin() as connection:
        schema.table_values.create(connection)
        code = CodeRevisions(connection, "shop/dev")
        revisions = [code.record(state) for state in states]

        assert code.record(states[-1]) == revisions[-1]
        for revision, state in zip(revisions, states, strict=True):
            assert code.read(revision) == (state if revision >= revisions[-1] - KEPT else None)
        for row in connection.execute(schema.table_values.select()):
            assert row.body.count("[") - 1 <= KEPT + 1
