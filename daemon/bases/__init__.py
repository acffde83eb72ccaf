"""What lies under a session's own files: a task's root file system, and what `prepare` left."""
