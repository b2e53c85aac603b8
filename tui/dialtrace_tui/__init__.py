"""The terminal interface. `app.run` is its only entry point."""
