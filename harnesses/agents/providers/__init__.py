"""Each provider's API, on its official SDK: one request out, one reply in."""
