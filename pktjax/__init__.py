"""Causal knowledge tracing in JAX.

The pure functions are in `pktjax.models`, `pktjax.bkt`, `pktjax.metrics` and `pktjax.training`. The
names here load on first use, so importing those brings in no pandas, and commands start quickly.
`__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
