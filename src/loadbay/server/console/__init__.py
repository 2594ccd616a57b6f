"""The web console: pages rendered here, which write through /api/v1."""
