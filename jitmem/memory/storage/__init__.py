"""A bank's tables, and the databases that hold them."""
