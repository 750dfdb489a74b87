"""Spikelet and its peers, measured in one run with one counter. `tools/benchmark` runs it."""
