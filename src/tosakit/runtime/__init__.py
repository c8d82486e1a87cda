"""Running models: sessions, specialisation, the executor and its threads."""
