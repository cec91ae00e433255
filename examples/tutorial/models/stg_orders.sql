{{ config(materialized="view") }}

select
    id as order_id,
    created_at as ordered_at,
    country,
    channel,
    payment_method,
    amount_cents / 100 as amount
from {{ source('raw', 'raw_orders') }}
