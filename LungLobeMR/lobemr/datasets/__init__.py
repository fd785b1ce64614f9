"""Cases: finding them in folders and lists, and splitting them by subject."""
