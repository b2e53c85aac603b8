"""Text as a source: log lines become rows, and pasted tables and a dump's objects become context."""
