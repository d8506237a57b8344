models:
  - name: by_customer
    description: What each customer has bought
    columns:
      - name: customer
        description: The name on the order
        data_tests: [unique, not_null]
  - name: current_orders
    columns:
      - name: id
        data_tests:
          - unique
          - relationships:
              arguments: {to: "ref('orders')", field: id}
