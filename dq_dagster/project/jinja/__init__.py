"""dbt's Jinja, rendered without starting dbt."""
