-- It reads two tables, so it runs after all the models.
select *
from (select sum(amount) as of_sales from sales), (select sum(revenue) as of_products from revenue)
where of_sales <> of_products
