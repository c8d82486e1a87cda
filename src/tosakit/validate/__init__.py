"""Everything that can be known about a graph without its data."""
