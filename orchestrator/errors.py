"""Errors beyond bad input that users see as a message."""


class ExecutionError(RuntimeError):
    """The study cannot go on. All that it has finished is stored."""


class StorageError(ExecutionError):
    """The results folder or bucket cannot be read or written."""
