"""Programs that a person has approved once, and that then run by themselves."""
