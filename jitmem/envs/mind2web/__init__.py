"""Mind2Web: recorded web tasks, whose steps are put to the executor one by one."""
