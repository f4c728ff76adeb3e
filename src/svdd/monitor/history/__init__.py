"""From a history to the rows that are normal, and their folds."""
