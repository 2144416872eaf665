"""AppWorld, through a pool of its own servers."""
