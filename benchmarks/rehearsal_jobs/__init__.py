"""Jobs of several writes, and how many questions each costs."""
