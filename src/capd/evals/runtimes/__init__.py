"""Where a run's daemons come from, and which of them plays what."""
