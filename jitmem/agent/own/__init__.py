"""The user's own agent, which plays a whole task at once, and scores it."""
