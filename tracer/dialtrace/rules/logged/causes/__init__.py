"""Names the fault behind some trouble, or shown by tables alone."""
