"""Sessions, and the fast engine: planning, fusion, memory and threads."""
