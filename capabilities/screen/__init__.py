"""What the browser and the desktop share: one vocabulary for seeing a screen and acting on it."""
