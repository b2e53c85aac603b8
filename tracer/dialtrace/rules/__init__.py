"""From flow rows and cluster context to findings."""
