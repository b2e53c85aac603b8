"""One module for each thing the screen can show. Pages are laid out off the UI thread."""
