"""Data sets: `sets` gives their samples, `labels` their classes, `evaluation` a whole run."""
