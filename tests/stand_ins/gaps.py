"""What a cloud warehouse or its stand-in cannot do: by the start of a test's name, the reason."""

_TWO_OF_ONE_NAME = "test_a_query_that_cannot_be_compared_says_why_and_changes_nothing[select id, id"
_EVERYWHERE = {
    "test_a_column_that_becomes_required": "The description of a query does not say which columns are NOT NULL.",
}

_TOO_LARGE = "::test_real_flights"
#: Not run at all, by a part of the test's id. ZetaSQL takes too long, and Postgres lacks Redshift's catalog.
LEFT_OUT = {
    "snowflake": (_TOO_LARGE,),
    "bigquery": (
        _TOO_LARGE,
        "::test_a_very_wide_table",
        "causes/test_why",
        "causes/test_row_causes",
        "causes/test_shapes",
        "causes/test_shares",
        "diffing/test_causes.py::test_added_and_removed_rows",
        "diffing/test_causes.py::test_a_sample",
    ),
    "redshift": (_TOO_LARGE, "dbt_package/test_project.py"),
}

GAPS = {
    "snowflake": {
        **_EVERYWHERE,
        "test_a_table_with_an_awkward_name": "fakesnow fails on a quote in a name.",
        "test_awkward_values_arrive_as_they_are": "fakesnow fails on a quote in a name.",
        "test_json_is_compared_as_json": "fakesnow compares variants as text.",
        "test_floating_point_noise_changes_no_distribution": "fakesnow spells a float with all its 17 digits.",
        "test_tables_and_views_of_others_are_refused": "fakesnow's information_schema.tables has no views.",
        _TWO_OF_ONE_NAME: "fakesnow renames the second column.",
        "test_an_expression_that_is_not_deterministic_is_named[select id, row_number() over w ": (
            "Snowflake has no WINDOW clause."
        ),
        "test_schema_changes_and_settings_are_published": "INTEGER and BIGINT are one type.",
        "test_a_sample_is_real_json_with_real_nulls": "fakesnow sends a NULL timestamp as the year 1970.",
    },
    "bigquery": {
        **_EVERYWHERE,
        "test_a_retyped_column_is_reported_and_compared[decimal(8, 2)": "A query's NUMERIC has no declared size.",
        "test_kinds_of_schema_change": "A query's NUMERIC has no declared size.",
        "test_a_profile_says_which_of_its_figures": "ZetaSQL cannot evaluate APPROX_QUANTILES.",
        "test_values_are_capped_largest_first": "ZetaSQL does not get through 20,000 groups.",
        _TWO_OF_ONE_NAME: "BigQuery refuses it first, in its own words.",
        "test_private_values_appear_nowhere": "BigQuery has no LATERAL and no list of column aliases.",
        "test_schema_changes_and_settings_are_published": "INTEGER and BIGINT are one type.",
        "test_a_url_takes_the_place_of_the_profile": "A bigquery:// URL cannot name a stand-in.",
    },
    "redshift": {
        **_EVERYWHERE,
        "test_a_profile_says_which_of_its_figures": "Only distinct counts are estimated.",
        "test_every_case_comes_out_right": "Postgres has no QUALIFY.",
        "test_re_datas_expected_files_are_reproduced[deduplicated": "Postgres has no QUALIFY.",
        "test_json_is_compared_as_json": "Postgres has no SUPER.",
        "test_fields_of_json_are_text": "Postgres has no SUPER, and its JSON functions are other ones.",
        "test_text_where_json_should_hold_a_number": "Postgres has no SUPER.",
        "test_awkward_values_arrive_as_they_are": "Text is cut at 65,535 bytes.",
        "test_tables_and_views_of_others_are_refused": "A view cannot be dropped while another is bound to it.",
    },
}
