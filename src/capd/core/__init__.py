"""Plain types, errors and the interfaces that the other layers meet at."""
