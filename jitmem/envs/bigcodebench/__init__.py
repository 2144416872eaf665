"""BigCodeBench: Python programming tasks, scored by their unit tests."""
