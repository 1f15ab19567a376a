"""Limits on a config and on what the engine tracks. Those on one message are in `monitor.events`."""

MAX_MODELS = 1_000
MAX_COLUMNS = 2_000
MAX_COLUMN_NAME_LENGTH = 256
MAX_STEPS_IN_WINDOW = 1_440
MAX_WINDOWS_KEPT = 100_000
MAX_VERSIONS_OF_AN_ID = 16
MAX_OUTCOMES_OF_AN_ID = 32
# Batches make many short-lived containers and few cycles, so frequent collections only cost time.
GC_THRESHOLDS = (700_000, 20, 20)
