"""What every target shares: checked casts, schema change, merge and the one transaction."""
