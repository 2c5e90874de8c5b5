"""From directories of recordings to a model file."""
