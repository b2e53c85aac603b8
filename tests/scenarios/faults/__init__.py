"""One module for each fault: how it is brought about, and what looks like it but is healthy."""
