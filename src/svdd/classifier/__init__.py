"""The kernel support vector classifier."""
