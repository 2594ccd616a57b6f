"""Singer taps, each run as a process of its own."""
