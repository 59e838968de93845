"""Speed and memory, as ratios to peers that run on the same machine. Run `python -m benchmarks`."""
