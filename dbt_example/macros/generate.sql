{# A number in [0, 1) that depends only on its arguments, so that every build gives the same rows. #}
{% macro chance(name, key='seed') -%}
    (md5_number_lower('{{ name }}' || {{ key }}) % 1000000 / 1000000.0)
{%- endmacro %}

{% macro today() -%}
    (now() at time zone 'UTC')::date
{%- endmacro %}

{# The day from which `days_ago` counts. If SHOP_DAY fixes it, a later build adds days and leaves the old ones alone. #}
{% macro shop_day() -%}
    coalesce(try_cast('{{ env_var("SHOP_DAY", "") }}' as date), {{ today() }})
{%- endmacro %}

{# Whether a row is hit by the incident that was planted so many days ago. #}
{% macro planted(days_ago) -%}
    {{ 'days_ago = ' ~ days_ago if var('incidents') else 'false' }}
{%- endmacro %}

{# About `per_day` rows a day up to yesterday, fewer at weekends, with a little growth and noise. #}
{% macro events(name, per_day) -%}
    select
        days_ago,
        '{{ name }}-' || days_ago || '-' || n as seed,
        day + to_seconds(floor(86400 * {{ chance(name, "days_ago || '-' || n") }})::int) as happened_at
    from (
        select days_ago, {{ shop_day() }} - days_ago::int as day
        from range({{ shop_day() }} - {{ today() }} + 1, {{ var('days') }} + 1) days(days_ago)
    ), range({{ per_day }} * 2) numbers(n)
    where n < {{ per_day }}
        * case isodow(day) when 6 then 0.55 when 7 then 0.45 when 1 then 1.1 else 1 end
        * (1 - days_ago / 1500)
        * (0.96 + 0.08 * {{ chance(name, 'days_ago') }})
{%- endmacro %}
