"""Reading references and event files."""
