"""The user's own tasks, from a table or a hub data set."""
