"""Which tools there are, and which one a program means."""
