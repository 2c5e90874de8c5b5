"""The evidence framework, Laplace pruning and sampling, over one flat weight vector."""
