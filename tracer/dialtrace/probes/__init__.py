"""The running kernel as a source of flow rows."""
