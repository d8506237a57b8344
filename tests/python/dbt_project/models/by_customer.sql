{{ config(materialized='table', file_format='orc') }}
select customer, sum(amount) as total, {{ dbt.datediff('min(day)', 'max(day)', 'day') }} as days
from {{ ref('current_orders') }} group by customer
