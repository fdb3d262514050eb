"""Causal knowledge tracing in JAX."""
