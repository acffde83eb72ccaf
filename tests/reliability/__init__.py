"""The fault suite and the soak. docs/reliability.md says what they check."""
