"""Where and when a change happened, from samples of rows."""
