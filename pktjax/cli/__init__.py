"""The `pktjax` command. Each subcommand is a thin shell over one public function.

Imports are inside the commands, so that `--help` and `inspect` do not wait for JAX.
"""

import atexit
import gc

from pktjax.cli.audit import audit
from pktjax.cli.commands import demo, evaluate, fit, forecast, inspect, predict, steps
from pktjax.cli.compare import compare
from pktjax.cli.mastery import mastery
from pktjax.cli.startup import new_app, run_app
from pktjax.cli.vectors import vectors

app = new_app(help="Causal knowledge tracing in JAX.", no_args_is_help=True)
for command in (
    demo,
    inspect,
    compare,
    fit,
    predict,
    forecast,
    mastery,
    evaluate,
    steps,
    vectors,
    audit,
):
    app.command()(command)


def main() -> None:
    # Collecting among the libraries' objects, at start and exit, is a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    run_app(app, "pktjax")
