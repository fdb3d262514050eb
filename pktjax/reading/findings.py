"""What the check of a log can find, or the user can assert. Findings travel with every result."""

# The most serious first.
FINDINGS = {
    "little-history": "Most attempts tie, so the models see little of each student's history.",
    "repeats-kept": "Rows that look like copies of one answer are kept as attempts. If they are "
    "copies, every score is too high.",
    "no-time": "The log has no time or order, so its rows are taken to be oldest first.",
    "rows-in-order": "The rows are taken to be oldest first, on the user's word.",
    "repeats-merged": "Rows that look like copies of one answer are merged, on the user's word.",
    "outcome-chosen": "'correct' and 'score' contradict each other, and the user chose one.",
    "ties-kept": "Attempts with equal times tie, on the user's word.",
}


def by_seriousness(findings: dict[str, str]) -> dict[str, str]:
    return {name: findings[name] for name in FINDINGS if name in findings}
