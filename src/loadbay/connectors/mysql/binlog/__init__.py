"""The row binlog of MySQL and MariaDB, decoded column by column."""
