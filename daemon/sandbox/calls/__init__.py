"""The calls of `capd.core.sandbox.Sandbox`, by subject. `SessionSandbox` has them all."""
