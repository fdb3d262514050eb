"""What commands and scripts do before they compute, and importing pktjax never does."""

import io
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typer import Typer

from pktjax.errors import InputError
from pktjax.progress import Progress

_INTERRUPTED = 130  # Typer's exit status after Ctrl-C


def new_app(**settings: Any) -> Typer:
    # Typer's own tracebacks would print students' data among the locals.
    return Typer(add_completion=False, pretty_exceptions_enable=False, **settings)


def run_app(app: Typer, name: str | None = None) -> None:
    """Bad input exits 2 with one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for consoles that lack a character
    try:
        app(prog_name=name)
    except InputError as error:
        from pktjax.report.console import printable

        print(f"pktjax: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED and threading.active_count() > 1:
            # Python would wait for the epochs and compilations under way, which can take minutes.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        raise


def run_script(command: Callable[..., None], summary: str | None) -> None:
    """Runs one function as a script that behaves like the commands."""
    app = new_app()
    app.command(help=summary)(command)
    run_app(app)


@contextmanager
def computing(
    outputs: Collection[Path], overwrite: bool, *inputs: Path | None
) -> Iterator[Progress]:
    """Refuses outputs that it could not write before any work is done, and then shows progress."""
    from pktjax.report.progress import showing_progress
    from pktjax.writing.files import check_writable

    check_writable(outputs, overwrite, *inputs)
    set_up_jax()
    with showing_progress() as progress:
        yield progress


@contextmanager
def resumable(out: Path, how: str = "The same command") -> Iterator[Path]:
    """Holds `out` for this command, with a folder for checkpoints until the block ends well."""
    from pktjax.sweep.checkpoints import FOLDER, keeping

    with saying_how_to_resume(how), keeping(out.expanduser() / FOLDER) as folder:
        yield folder


@contextmanager
def saying_how_to_resume(how: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"pktjax: stopped. {how} resumes.", file=sys.stderr)
        raise


def set_up_jax() -> None:
    from pktjax.compile_cache import use_compile_cache

    use_compile_cache()
    # Or JAX takes three quarters of every card, and a second command finds none left.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    sys.path.append("")  # a user's module:name may be in the working folder
