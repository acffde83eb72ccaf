"""`capd view`: a local web page for runs and live sessions. Nothing here is public."""
