"""Measures loadbay beside tuned peers. Run `python -m bench --help` from the checkout."""
