"""Two graphs on the same inputs, layer by layer: a float one and its quantised form, or a graph
before and after a pass."""
