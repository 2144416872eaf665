"""Serving memory to other programs."""
