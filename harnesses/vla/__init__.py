"""Robot policies over openpi's protocol: the `vla` agent, and a server for any Python policy.

The server runs in the policy's own environment, so its modules (`protocol`, `inference`, `server`,
`sources` and `lerobot_policy`) need only Python 3.10, NumPy, msgpack and websockets.
"""
