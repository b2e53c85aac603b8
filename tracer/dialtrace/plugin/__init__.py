"""`kubectl dialtrace NODE`: run dialtrace on a node, in a pod that lasts as long as the session."""
