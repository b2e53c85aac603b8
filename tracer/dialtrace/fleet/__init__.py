"""Traces from several nodes as one."""
