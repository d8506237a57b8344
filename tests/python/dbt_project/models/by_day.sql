{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by=['day'],
          file_format='parquet') }}
select count(*) as orders, day from {{ ref('batch') }} group by day
