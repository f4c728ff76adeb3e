"""Detectors. Each gives a row one statistic, and says how much each column contributed to it."""
