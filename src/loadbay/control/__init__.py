"""Runs a plan: its steps on threads, with their state in the catalog. Knows nothing of rows."""
