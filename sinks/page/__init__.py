"""The page: a snapshot as HTML that loads nothing from the network."""
