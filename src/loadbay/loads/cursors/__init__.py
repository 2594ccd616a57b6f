"""Following a table by a column that grows, without losing late commits or ties. Any kind of load may use it."""
