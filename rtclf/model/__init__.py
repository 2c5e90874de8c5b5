"""Models: their layers, file format, packed form and cost."""
