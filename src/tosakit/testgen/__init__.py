"""Making tests from the operator definitions, cutting them out of graphs, and shrinking them."""
