# A small shop for garden tools, with one load in each mode. The data is invented.
#
#   loadbay run
#   loadbay sql "select name, sum(quantity * price) as revenue from orders join products using (sku) group by 1"
name: shop

loads:
  # Each file adds its orders, once.
  orders:
    kind: files
    from: inbox/orders-*.csv
    to: orders@warehouse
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
