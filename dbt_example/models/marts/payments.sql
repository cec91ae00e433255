with paid as (
    select
        order_id,
        ordered_at as paid_at,
        case when {{ chance('method', 'order_id') }} < 0.7 then 'card' else 'wallet' end as method,
        amount,
        {{ shop_day() }} - ordered_at::date as days_ago
    from {{ ref('orders') }}
)

select
    order_id,
    paid_at,
    method,
    -- Planted: the provider reports cents.
    (amount * case when {{ planted(25) }} then 100 else 1 end)::decimal(12, 2) as amount
from paid

union all

-- Planted: yesterday's file is loaded twice.
select order_id, paid_at, method, amount from paid where {{ planted(1) }}
