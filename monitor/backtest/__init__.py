"""Files and tables through the engine, on scratch state."""
