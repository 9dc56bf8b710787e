"""Experience memory for Microsoft Agent Framework agents."""
