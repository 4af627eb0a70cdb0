"""One program in its sandbox: planning it, and handing it events."""
