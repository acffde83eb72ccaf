"""Agents: `async def agent(session, prompt)`, and the factories behind `--agent NAME[:VALUE]`."""
