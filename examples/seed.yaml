# What every example's tests start from.
topics:
  - name: orders
    records:
      - {key: alice, value: {item: tea}}
