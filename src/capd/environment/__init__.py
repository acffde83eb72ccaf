"""What an author writes against: environments and tasks."""
