"""Live input: devices, and utterances from any stream."""
