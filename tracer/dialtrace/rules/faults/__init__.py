"""One rule to a file. Each has an ID, `needs(case)` and `findings(case)`."""
