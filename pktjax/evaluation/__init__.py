"""The controlled protocol, and fitting and predicting with one model."""
