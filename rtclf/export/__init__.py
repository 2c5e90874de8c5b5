"""Export of a model as C-callable assembly."""
