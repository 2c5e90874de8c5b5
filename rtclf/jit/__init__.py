"""Numba support: vectors, elementary functions and compilation. Nothing here refers to audio."""
