"""Cheap bounds on kernel sums, which spare the values that no result depends on."""
