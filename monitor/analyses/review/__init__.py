"""Cases for people to label."""
