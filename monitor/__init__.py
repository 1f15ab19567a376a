"""The tidegauge daemon and its command line."""

__all__: list[str] = []
