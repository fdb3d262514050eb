"""A simulated programming course, for the demo, tests and benchmarks."""

from pktjax.simulation.course import simulate_course

__all__ = ["simulate_course"]
