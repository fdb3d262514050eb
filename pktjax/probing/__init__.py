"""Finds what a model's predictions read, by editing its table. For `compare` and `audit`."""
