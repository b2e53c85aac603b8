"""Active checks: the one source of flow rows that sends packets."""
