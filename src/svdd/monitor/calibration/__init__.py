"""From held-out statistics to one score, a threshold and p-values."""
