"""The limits that stand between any caller and a robot's joints."""
