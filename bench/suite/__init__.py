"""The parts of the main benchmark; see bench/benchmark.py."""
