"""The main job on a small simulated course."""

import tempfile

from pktjax.evaluation.comparing import Comparison, compare
from pktjax.progress import Progress
from pktjax.simulation import simulate_course


def demo(*, students: int = 100, progress: Progress | None = None) -> Comparison:
    """Compares DKT and Code-DKT, with the `quick` grid, on one simulated assignment."""
    with tempfile.TemporaryDirectory(prefix="simulated-course-") as folder:
        course = simulate_course(folder, students=students, assignments=1)
        return compare(course, ["dkt", "code-dkt"], progress=progress)
