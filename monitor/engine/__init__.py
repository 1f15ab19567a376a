"""All the models of a config: opening them, feeding them and showing them."""
