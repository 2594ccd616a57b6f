select sku, name, sum(quantity) as sold, sum(amount) as revenue
from sales
join products using (sku)
group by sku, name
