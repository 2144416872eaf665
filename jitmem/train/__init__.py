"""Training the curator: an optional warm start, then GRPO on task reward."""
