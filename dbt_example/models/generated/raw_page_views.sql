select
    happened_at as viewed_at,
    left(md5(seed), 16) as view_id,
    ['/', '/products', '/products/teapot', '/basket', '/checkout'][1 + floor(5 * {{ chance('page') }})::int] as page,
    -- Planted: a new cache halves the load times for good. That is no fault, so `incidents: false` leaves it.
    round((180 - 220 * ln(1 - {{ chance('load') }})) * if(days_ago <= 5, 0.5, 1))::int as load_ms,
    {{ chance('mobile') }} < 0.6 as on_mobile,
    days_ago
from ({{ events('view', 1500) }})
