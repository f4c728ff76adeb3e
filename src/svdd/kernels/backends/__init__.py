"""The ways to evaluate a kernel, and the one place that chooses between them."""
