# A small shop for garden tools, from files through models to tests. The data is invented.
#
#   loadbay run
#   loadbay sql "select * from marts.revenue order by revenue desc"
name: shop

loads:
  # Each file adds its orders, once.
  orders:
    kind: files
    from: inbox/orders-*.csv
    to: orders@warehouse
    tests: {unique: order_id, not_null: [order_id, sku]}
    schedule: continuous

  # A file holds new and changed products.
  products:
    kind: files
    from: inbox/products*.csv
    to: products@warehouse
    mode: merge
    key: [sku]
    schedule: continuous

  # A file is the whole stock count.
  stock:
    kind: files
    from: inbox/stock*.csv
    to: stock@warehouse
    mode: replace
    schedule: {every: 5m}

  # Each file becomes a table, after the tables that it reads.
  models:
    kind: transform
    sql: models/*.sql
    to: marts.*@warehouse
    tables:
      sales: {materialize: compare, key: order_id}
      reorder: view
    tests: tests/*.sql
