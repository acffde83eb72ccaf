"""The tools that providers' models were trained on, as harnesses.

Each takes its arguments as the provider's model writes them, so one call is one step.
"""
