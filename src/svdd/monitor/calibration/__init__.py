"""From held-out measures to one score, a threshold and p-values. Nothing here knows of parts."""
