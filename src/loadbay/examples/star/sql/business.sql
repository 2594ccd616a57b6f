-- A customer moves, an order is canceled, and another comes from a customer who is not on file yet.
update customers set city = 'Stavanger' where id = 1;
delete from orders where id = 2;
insert or ignore into orders values (5001, now() at time zone 'UTC', 201, null, 'P1', 2);
