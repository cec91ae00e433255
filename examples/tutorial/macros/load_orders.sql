{#
  Stands in for a loader. It writes 90 days of made-up orders, up to yesterday, to raw.raw_orders.
  Yesterday's orders from Germany are left out unless `complete` is true.
#}
{% macro load_orders(complete=false) %}
  {% call statement() %}
    create schema if not exists raw;
    create or replace table raw.raw_orders as
    with days as (
        select days_ago, 380 + {{ draw("days_ago", "orders", 40) }} as orders
        from range(1, 91) as t (days_ago)
    ),

    numbered as (
        select days_ago, (100 - days_ago) * 1000 + unnest(range(orders::int)) as id
        from days
    )

    select
        id,
        (now() at time zone 'UTC')::date - to_days(days_ago::int)
            + to_seconds({{ draw("id", "time", 86400) }}) as created_at,
        ['DE', 'DE', 'FR', 'GB', 'NL'][1 + {{ draw("id", "country", 5) }}] as country,
        ['web', 'web', 'app'][1 + {{ draw("id", "channel", 3) }}] as channel,
        ['card', 'card', 'card', 'invoice'][1 + {{ draw("id", "payment", 4) }}] as payment_method,
        500 + {{ draw("id", "amount", 7000) }} as amount_cents
    from numbered
    {% if not complete %} where not (days_ago = 1 and country = 'DE') {% endif %};
    commit;
  {% endcall %}
{% endmacro %}

{# A whole number below `limit` that looks random, and is the same in every load. #}
{% macro draw(column, purpose, limit) -%}
  (md5_number_lower({{ column }} || '{{ purpose }}') % {{ limit }})::int
{%- endmacro %}
