"""The cost of each interface, as a multiple of the baseline."""
