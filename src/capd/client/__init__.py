"""The caller's side: daemons, sessions and tunnels. Task code uses the same classes."""
