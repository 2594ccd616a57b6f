"""Decides when loads run: on events in their sources, or by the clock."""
