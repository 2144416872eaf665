"""The rival memory methods. docs/baselines.md gives their sources, and where ours depart from them."""
