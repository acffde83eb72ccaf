"""The server: tokens, sessions, task workers, tunnels and sandboxes."""
