"""Graph files and tensor files: telling them apart, reading them and writing them."""
