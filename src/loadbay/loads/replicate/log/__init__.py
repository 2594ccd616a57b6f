"""`method: cdc`: a first copy of each table, then the changes in the source's log."""
