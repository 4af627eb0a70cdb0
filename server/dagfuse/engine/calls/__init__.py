"""A call on its way: what it names, whether it is sound, and sending it."""
