"""BigCodeBench: write one Python function, which hidden unit tests then judge."""
