"""The executor, and the one function that plays an episode."""
