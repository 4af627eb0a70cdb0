"""What leaves the compiler: the script with its hooks, and the plan as clients see it."""
