"""What in a log would mislead a careless pipeline. A hazard is no leak until one mishandles it."""

import numpy as np

from pktjax.reading import Log, inspect
from pktjax.reading.repeats import originals


def hazards_of(log: Log) -> list[str]:
    shapes = inspect(log).assignments
    merged = sum(count for why, count in log.set_aside.items() if why.startswith("merged"))
    counts = {
        "are listed after a later attempt by the same student": shapes["out_of_order"].sum(),
        "tie with another in time and order": shapes["tied"].sum(),
        "repeat an answer under its event id": merged,
        "seem to repeat an answer with no event id": np.sum(originals(log.attempts) >= 0),
    }
    return [
        f"{count:,} ({count / (len(log.attempts) + merged):.1%}) {what}"
        for what, count in counts.items()
        if count
    ]
