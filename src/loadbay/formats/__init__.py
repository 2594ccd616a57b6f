"""Bytes to batches of rows and rejects."""
