-- Products whose stock would not last for twice the sales so far.
select sku, name, on_hand, sold
from revenue
join stock using (sku)
where on_hand < 2 * sold
