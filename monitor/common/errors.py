"""Failures that the command line reports in a sentence instead of a traceback."""


class InputError(Exception):
    """A config, a file or an argument is wrong. The message names the cause; the exit status is 2."""


class ServiceError(Exception):
    """Something outside the user's input failed, such as the broker or the disk. The exit status is 1."""
