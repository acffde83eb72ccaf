"""The work that every product gets. Each row is one function, which checks every result."""
