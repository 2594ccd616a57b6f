"""What every other package speaks: names, URIs, errors, secrets and the step's context."""
