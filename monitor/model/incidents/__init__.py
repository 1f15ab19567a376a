"""What is remembered of alerts after they end, and how it is grouped into incidents."""
