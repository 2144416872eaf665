"""Runs: setting one up, streaming its episodes, and keeping what it finds."""
