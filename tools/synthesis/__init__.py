"""Synthetic training audio of the categories that a corpus lacks."""
