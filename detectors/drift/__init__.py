"""How far a window of rows is from a reference, column by column."""
