"""Making and changing graphs."""
