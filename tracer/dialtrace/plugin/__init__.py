"""`kubectl dialtrace NODE...`: run dialtrace on nodes, in pods that last as long as the session."""
