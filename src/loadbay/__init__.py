"""Gets data into a warehouse on a schedule, exactly once, and fast."""
