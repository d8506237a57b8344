select * from {{ ref('current_orders') }} where amount > {{ var('largest', 100) }}
