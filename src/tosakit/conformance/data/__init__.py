"""Test data made from the recipes in a descriptor's `meta.data_gen`."""
