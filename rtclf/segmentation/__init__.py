"""Streaming decoders from estimates to segments, with a bounded look-ahead."""
