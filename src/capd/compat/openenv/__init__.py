"""OpenEnv, both ways: its servers as targets (`target`), and ours for its clients (`server`)."""
