select order_id, cast(ordered_at as date) as day, sku, quantity, quantity * price as amount
from orders
left join products using (sku)
