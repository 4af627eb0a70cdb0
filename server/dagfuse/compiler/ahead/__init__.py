"""Rewrites a program so that it can be run ahead of answers that have not come. sandbox/ahead/ runs the result."""
