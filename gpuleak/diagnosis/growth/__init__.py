"""Splits each device's growth into findings and the other terms."""
