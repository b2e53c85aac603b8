"""Writing the one file that goes with a ticket. inputs/bundle.py reads it."""
