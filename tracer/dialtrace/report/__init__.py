"""Plain outputs: tables, JSON, text and Markdown."""
