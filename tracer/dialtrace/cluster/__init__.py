"""What is known about the cluster, and the names that follow from it."""
