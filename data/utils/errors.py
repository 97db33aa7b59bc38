"""The exception for invalid input."""


class InputError(ValueError):
    """A file, a parameter or an array that the caller supplied is invalid.

    The message names the input, the cause and the fix. The command line prints it without a traceback.
    """
