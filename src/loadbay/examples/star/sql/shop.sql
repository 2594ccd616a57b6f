-- 200 customers, 20 products and 5,000 orders. Tables that exist are left as they are.
begin;
create table if not exists customers (id integer primary key, name text, city text);
create table if not exists products (sku text primary key, name text, price decimal(8,2));
create table if not exists orders (
    id integer primary key, ordered_at timestamp, customer_id integer, recipient_id integer, sku text, quantity integer
);

insert into customers
select n, 'Customer ' || n, ['Oslo', 'Bergen', 'Tromsø', 'Bodø'][1 + n % 4]
from generate_series(1, 200) as numbers (n)
where not exists (from customers);

insert into products
select 'P' || n, ['Hoe', 'Rake', 'Spade', 'Shears'][1 + n % 4] || ' ' || n, 4.50 + n
from generate_series(1, 20) as numbers (n)
where not exists (from products);

-- Every tenth order is a gift, and has a recipient.
insert into orders
select n, timestamp '2025-01-01' + n * interval 97 minutes, 1 + n * 37 % 200,
       case when n % 10 = 0 then 1 + n * 11 % 199 end, 'P' || (1 + n * 7 % 20), 1 + n % 3
from generate_series(1, 5000) as numbers (n)
where not exists (from orders);
commit;
