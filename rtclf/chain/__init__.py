"""The compiled chain: samples, warped spectrum, features, histograms, network, scenes."""
