"""The one error that pktjax raises for input it cannot use."""


class InputError(ValueError):
    """Bad data or settings. The message names the place and the cause, and is shown as it is."""
