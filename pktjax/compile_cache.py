"""Keeps compiled programs between runs. Commands and scripts ask for this; importing never does."""

import jax
import platformdirs


def use_compile_cache() -> None:
    """Uses the user's cache folder, unless JAX has been given another.

    The folder is private, because whoever can write to it can run code as its user.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("pktjax") / "compiled"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home, as on some clusters, only costs time
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
