"""Packet captures as a source of flow rows."""
