"""How a record gains and loses trust."""
