"""The little of the X11 protocol that a desktop needs, on the event loop.

The agent controls the X server. Xlib and libxcb block, and abort the process when a server
misbehaves, so the daemon cannot use them.
"""
