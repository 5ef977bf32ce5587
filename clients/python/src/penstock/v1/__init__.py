"""Stubs generated from proto/penstock/v1."""
