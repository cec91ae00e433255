sources:
  - name: raw
    tables:
      - name: raw_orders

models:
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [unique]

  - name: orders
    description: One row for each order.
    columns:
      - name: order_id
        data_tests: [unique, not_null]

exposures:
  - name: revenue_dashboard
    type: dashboard
    owner: {name: Finance}
    depends_on: [ref('orders')]
