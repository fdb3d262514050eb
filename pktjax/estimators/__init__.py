"""Every kind of model behind one interface: tuned, fitted, saved, and followed live."""
