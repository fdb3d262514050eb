"""What "Step-level evidence integration in Bayesian knowledge tracing" fixes, and what it found."""

from pktjax.bkt import BKT

MODEL = BKT(max_iterations=200, tolerance=5e-7, pseudo_counts=0.0)
FOLDS, SEED, REPLICATES = 10, 42, 3000

# skill_builder_data_corrected.csv
REFERENCE_BYTES = 63_054_230
REFERENCE_SHA256 = "c425280d26a08f2f1b9b1829a7442c5da46b604100d57574d6b5741123e8fe85"

COHORT = {"episodes": 8995, "learners": 1494, "skills": 33}
AUC = {"terminal": 0.7116, "sequential": 0.7202, "length_normalized": 0.7382}
