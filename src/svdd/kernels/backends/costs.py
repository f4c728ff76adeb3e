"""What kernel values cost."""

# Rough costs on one core. They only decide how work is cut into pieces.
SECONDS_PER_VALUE, SECONDS_PER_TERM, SECONDS_PER_ENTRY = 5e-10, 3e-11, 8e-11
PACKING_COST = 32  # moving a row into its lane, in kernel values
