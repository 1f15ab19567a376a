"""Models that write: translation, summaries, transcripts, chat."""
