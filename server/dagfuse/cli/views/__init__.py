"""Plans, traces and capabilities, drawn for a terminal. Every text from outside passes through `parts`."""
