# A shop's database, through landing and storage to a star schema. The data is generated.
#
#   loadbay run
#   loadbay execute '(sql/business.sql)@shop'
#   loadbay run
name: star

connections:
  shop: duckdb:///shop.duckdb

loads:
  # Stands in for the shop's own software, and makes its tables unless they exist.
  generate: {kind: execute, run: "(sql/shop.sql)@shop"}

  landing:
    kind: replicate
    from: main.*@shop
    to: landing.*@warehouse
    method: compare
    needs: generate
    schedule: {every: 15m}

  store:
    kind: storage
    from: {load: landing}
    to: store.*@warehouse
    history: true
    schedule: {after: landing}

  star:
    kind: mart
    to: star.*@warehouse
    dimensions:
      customer: {from: store.customers, key: [id], type: 2}
      product: {from: store.products, key: [sku]}
    facts:
      orders:
        from: store.orders
        key: [id]
        as_of: ordered_at
        dimensions:
          customer: customer_id
          recipient: {dimension: customer, key: recipient_id}
          product: sku
    schedule: {after: store}
