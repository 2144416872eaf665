"""Whether memory helps a live agent, from the recalls that were held out. docs/effect.md gives the method."""
