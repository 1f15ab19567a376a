"""The settings of each analysis."""
