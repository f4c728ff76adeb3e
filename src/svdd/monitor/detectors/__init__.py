"""The parts of a score. Each gives a row one measure, and says which columns made it."""
