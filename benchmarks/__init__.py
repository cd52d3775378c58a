"""Speed, memory and accuracy, measured against peers. Run ``python -m benchmarks --help``."""
