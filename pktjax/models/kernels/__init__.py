"""The fast forms that models are built from. Each is tested against a plain one."""
