"""Feeding our own parsers damaged and repetitive input, to find crashes and time that grows too fast."""
