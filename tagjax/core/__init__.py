"""The model protocol, parameter types, settings and sharding."""
