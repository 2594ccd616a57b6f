"""What users write, as validated records."""
