"""From a request to a block of lessons."""
