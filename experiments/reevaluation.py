"""Every table and figure of Kim and Kim (2026), on any course. See experiments/reevaluation.md."""

from reevaluating.command import main

if __name__ == "__main__":
    main(__doc__)
