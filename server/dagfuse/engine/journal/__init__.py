"""What a resume needs: the entries, the state that they give, and how an attempt follows it."""
