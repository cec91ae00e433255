shop:
  target: dev
  outputs:
    dev: &duckdb
      type: duckdb
      path: shop.duckdb
      schema: dev
      # A DuckDB file has one writer or many readers, so dbt should wait for whoever is reading.
      retries:
        connect_attempts: 6
        retryable_exceptions: [IOException]
    prod:
      <<: *duckdb
      schema: prod
