with paid as (
    select
        order_id,
        ordered_at as paid_at,
        case
            when {{ chance('method', 'order_id') }} < 0.65 then 'card'
            when {{ chance('method', 'order_id') }} < 0.92 then 'wallet'
            else 'voucher'
        end as method,
        amount,
        {{ shop_day() }} - ordered_at::date as days_ago
    from {{ ref('orders') }}
)

select
    order_id,
    paid_at,
    method,
    -- Planted: the wallet provider reports cents.
    (amount * case when {{ planted(1) }} and method = 'wallet' then 100 else 1 end)::decimal(12, 2) as amount
from paid
-- Planted: the feed of vouchers stops for a day. No setting mentions this column.
where not ({{ planted(9) }} and method = 'voucher')

union all

-- Planted: a day's file is loaded twice.
select order_id, paid_at, method, amount from paid where {{ planted(25) }}
