"""Running other programs: a user's `commands`, and a `pool` of workers, local or on Dask."""
