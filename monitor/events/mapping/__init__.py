"""Finding the fields of an event in a message."""
