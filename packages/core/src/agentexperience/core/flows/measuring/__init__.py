"""What the holdout shows, and acting on it."""
