# Put a CSV file into inbox/ and type `loadbay run`, or leave `loadbay serve` running.
# Then: loadbay sql "select * from sales"

# `warehouse` is the DuckDB file warehouse.duckdb, unless you say otherwise:
# connections:
#   warehouse: {url: "${env:WAREHOUSE_URL}"}

loads:
  sales:
    kind: files
    from: inbox/*.csv
    to: sales@warehouse
    schedule: continuous
