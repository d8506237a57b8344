shop:
  target: test
  outputs:
    test:
      type: hive
      host: localhost
      port: "{{ env_var('PORT') | as_number }}"
      schema: "{{ env_var('SCHEMA') }}"
      threads: 2
