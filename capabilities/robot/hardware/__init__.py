"""Physical arms of any make.

The daemon (`serving`, `service`) queues sessions. A session's worker (`backend`, `player`) plays
its chunks and reads its cameras. One process (`driver`, `pilot`) owns the port, keeps the control
rate, and has the last word on every goal.
"""
