"""The trace so far, kept up to date on background threads. Nothing here draws."""
