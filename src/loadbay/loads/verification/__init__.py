"""Proves that a table is a copy of another, in any two engines, and mends it. Any kind of load may use it."""
