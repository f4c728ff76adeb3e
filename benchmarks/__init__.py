"""Every figure in the docs: run ``python -m benchmarks --help`` from the repository root."""
