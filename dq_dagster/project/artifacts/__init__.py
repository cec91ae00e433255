"""The files that dbt writes, and running dbt to get them."""
