"""An adapter for Model Explorer: a graph in its JSON, colours for the nodes, and a local server."""
