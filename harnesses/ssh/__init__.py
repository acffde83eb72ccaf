"""SSH: a session's own server, and the shell's tools on any host."""
