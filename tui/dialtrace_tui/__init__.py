"""The terminal interface. `app.run` is its only entry point."""

import os

# How many milliseconds an ESC waits for the rest of an escape sequence. Textual reads it on import,
# and its own 100 would make Esc the slowest key.
os.environ.setdefault("ESCDELAY", "25")
