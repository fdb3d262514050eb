"""Results to files and to the screen."""
