"""For --dry-run: what the rest of a command will cost, as a range. docs/costs.md gives the method."""
