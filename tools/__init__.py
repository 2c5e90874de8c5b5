"""Making and studying rtclf models."""
