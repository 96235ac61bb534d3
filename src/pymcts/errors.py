"""The exceptions of pymcts. Bad arguments raise ValueError or TypeError instead."""


class Error(Exception):
    """A faulty game, evaluator or file."""


class GameError(Error):
    """A game broke its contract, or cannot be loaded or searched."""


class EvaluatorError(Error):
    """An evaluator returned something unusable."""


class FileError(Error):
    """A file is missing, damaged, in use, or of another kind or version."""


class AuditError(Error):
    """The batch audit found a leaf, a reply or a move out of place."""
