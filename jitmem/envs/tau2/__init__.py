"""tau2-bench, through its own tools, user simulator and evaluator."""
