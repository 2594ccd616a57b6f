-- It reads one table, so it runs before that table's commit.
select order_id, sku from sales where amount is null
