"""From what users pass to what the solvers need: checks, merging, sampling, batches."""
