"""The two ends of a call: the arguments that leave, and the answer that the program gets."""
