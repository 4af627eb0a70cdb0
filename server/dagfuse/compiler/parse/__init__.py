"""From what a model sent to a syntax tree, with the way back to its positions."""
