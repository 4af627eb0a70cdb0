"""From successful traces to a model, in a child process."""
