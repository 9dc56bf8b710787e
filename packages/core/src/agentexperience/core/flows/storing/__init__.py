"""From a judged run to a stored record and its vector."""
