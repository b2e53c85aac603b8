"""The Textual widgets, which paint lines and know nothing of flows."""
