"""Finding where another implementation goes wrong, and why."""
