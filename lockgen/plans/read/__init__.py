"""One reader for each kind of plan."""
