"""Retrievers that reorder the closest records by what has paid off: `learned`, and its rival `valued`."""
