{# The columns that `dq publish` gives a table. A name alone is text. #}
{% macro published_columns(name) %}
    {% set metrics = 'id table_name column_name metric value:double time_window_start:timestamp
        time_window_end:timestamp interval_length_sec:integer computed_on:timestamp is_complete:boolean dq_batch' %}
    {% set scores = 'id table_name column_name metric z_score_value:double modified_z_score_value:double
        last_value:double last_avg:double last_median:double last_stddev:double
        last_median_absolute_deviation:double last_mean_absolute_deviation:double last_iqr:double
        last_first_quartile:double last_third_quartile:double time_window_end:timestamp
        interval_length_sec:integer computed_on:timestamp' %}
    {% set settings = 'name schema database time_filter metrics_groups additional_metrics metrics columns
        anomaly_detector owners' %}
    {% set written = {
        're_data_base_metrics': metrics,
        're_data_metrics': metrics,
        're_data_z_score': scores ~ ' dq_batch',
        're_data_anomalies': scores ~ ' anomaly_detector lower_bound:double upper_bound:double message
            last_value_text kind severity dimension finding_id',
        're_data_schema_changes': 'id table_name operation column_name data_type is_nullable:boolean
            prev_column_name prev_data_type prev_is_nullable:boolean detected_time:timestamp',
        're_data_test_history': 'table_name column_name test_name status execution_time:double message
            failures_count:integer failures_json failures_table severity compiled_sql run_at:timestamp',
        're_data_test_runs': 'failed:integer passed:integer run_at:timestamp',
        're_data_alerts': 'type model message value time_window_end:timestamp finding_id incident_id:integer
            ended_as',
        're_data_table_samples': 'table_name sample_data sampled_on:timestamp',
        're_data_columns': 'name schema database column_name data_type is_nullable:boolean computed_on:timestamp',
        're_data_monitored': settings ~ ' selected:boolean status status_reason history_key',
        're_data_selected': settings,
    }[name] %}
    {% set columns = {} %}
    {% for entry in written.split() + ['dq_target'] %}
        {% set column, _, kind = entry.partition(':') %}
        {% do columns.update({re_data.quoted_name(column): re_data.column_types()[kind or 'text']}) %}
    {% endfor %}
    {{ return(columns) }}
{% endmacro %}

{# A model's SQL. A project's own `+materialized` outranks a package's, and must not cost the table its rows. #}
{% macro published_model(name) %}
    {% if execute and name == 're_data_base_metrics' and 'package:re_data' in invocation_args_dict.invocation_command %}
        {% do log('The re_data package measures nothing. Run `dq run` and `dq publish` instead.', info=true) %}
    {% endif %}
    {% set materialized = config.get('materialized') if execute else 're_data_published' %}
    {# These adapters may drop a table before they build it anew. #}
    {% set harmless = ['re_data_published'] + ([] if target.type in ['spark', 'databricks'] else ['table']) %}
    {% if materialized not in harmless %}
        {{ exceptions.raise_compiler_error(
            "dbt_project.yml makes " ~ name ~ " a model of the kind '" ~ materialized ~ "', which would lose what `dq publish`"
            ~ " wrote. Add `re_data: {+materialized: re_data_published}` under `models:`."
        ) }}
    {% elif materialized == 'table' and load_relation(this) %}
        select * from {{ this }}
    {% else %}
        select
        {%- for column, type in re_data.published_columns(name).items() %}
            cast(null as {{ type }}) as {{ column }}{{ ',' if not loop.last }}
        {%- endfor %}
        limit 0
    {% endif %}
{% endmacro %}

{# Creates the table if there is none, and otherwise leaves it alone, even in a full refresh. #}
{% materialization re_data_published, default %}
    {% set existing = load_relation(this) %}
    {% set relation = existing or this.incorporate(type='table') %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}
    {% call statement('main') %}
        {% if existing %}
            select 1 as kept
        {% else %}
            create table if not exists {{ relation }} (
            {%- for column, type in re_data.published_columns(model.name).items() %}
                {{ column }} {{ type }}{{ ',' if not loop.last }}
            {%- endfor %}
            ) {{ re_data.table_format() }}
        {% endif %}
    {% endcall %}
    {% do apply_grants(relation, config.get('grants'), should_revoke=existing is not none) %}
    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
    {{ return({'relations': [relation]}) }}
{% endmaterialization %}
