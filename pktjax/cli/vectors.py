"""`pktjax vectors`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import pktjax
from pktjax.cli.options import Assignments, Data, Overwrite, Reading, with_groups
from pktjax.errors import InputError

_MODEL = "A name on the Hugging Face hub, or a folder."


@with_groups
def vectors(
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file for the vectors.")],
    assignment: Assignments = None,
    code_only: Annotated[
        bool, Option("--code-only", help="Embed the code itself, for the model eckt-code.")
    ] = False,
    generator: Annotated[
        str | None, Option(help=_MODEL, show_default="Qwen/Qwen2.5-Coder-7B-Instruct")
    ] = None,
    encoder: Annotated[str, Option(help=_MODEL)] = "google-bert/bert-base-uncased",
    server: Annotated[
        str | None,
        Option(metavar="URL", help="Send the code to this OpenAI-compatible server to generate."),
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable that holds the server's key.")
    ] = None,
    texts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the generated texts here.")
    ] = None,
    max_new_tokens: Annotated[int, Option(help="The longest reply.")] = 256,
    max_code_chars: Annotated[int, Option(help="Longer code is cut.")] = 8000,
    max_tokens: Annotated[
        int | None, Option(help="The most that the encoder reads.", show_default="128; code 512")
    ] = None,
    pooling: Annotated[
        Literal["first", "mean"], Option(help="The first token's vector, or the tokens' mean.")
    ] = "first",
    batch_size: Annotated[int, Option(help="Submissions in a batch, and requests at once.")] = 16,
    device: Annotated[str | None, Option(help="For PyTorch, such as cpu or cuda:1.")] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keeps replies and vectors between runs.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make ECKT's knowledge vectors: describe each submission, and embed the description."""
    import pandas as pd

    from pktjax.knowledge.vectors import require_extra, save_vectors, vector_files
    from pktjax.report import console
    from pktjax.report.progress import Lines
    from pktjax.writing import files

    require_extra()
    if texts and code_only:
        raise InputError("--code-only generates nothing, so there are no --texts to write.")
    if api_key_env is not None and not os.environ.get(api_key_env):
        # The name is not repeated, in case it is the key itself.
        raise InputError("--api-key-env takes the name of an environment variable that is set.")
    files.check_writable(vector_files(out, texts), overwrite, data)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    made = pktjax.knowledge_vectors(
        reading.read(data),
        assignments=assignment,
        code_only=code_only,
        generator=generator,
        encoder=encoder,
        server=server,
        api_key=api_key_env and os.environ[api_key_env],
        max_new_tokens=max_new_tokens,
        max_code_chars=max_code_chars,
        max_tokens=max_tokens,
        pooling=pooling,
        batch_size=batch_size,
        device=device,
        cache=cache,
        progress=Lines(),
    )
    save_vectors(made, out, texts=texts, overwrite=overwrite)
    counts = [
        (kind.replace("_", " "), x["count"], x["embedded"])
        for kind, x in made.run["vectors"]["counts"].items()
    ]
    use = "eckt-code" if code_only else "eckt (the texts are model-labelled)"
    remarks = console.remarks(made.run | {"flaws": ()})
    console.show_table(
        f"Wrote {len(made.texts):,} vectors to {out}, for {use}{remarks}",
        pd.DataFrame(counts, columns=["kind", "submissions", "embedded"]),
    )
