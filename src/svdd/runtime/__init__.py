"""How code runs: compilation, SIMD, threads and progress bars. Nothing here knows of SVMs."""
