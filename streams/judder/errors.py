"""The base classes of the errors that Judder reports to a user without a traceback."""


class JudderError(Exception):
    """An expected failure, with its ``cause`` and, if one is known, a sentence with the ``fix``."""

    exit_status = 1  # of a command that fails with this error

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.fix}" if self.fix else self.cause


class InputError(JudderError):
    """A file, option or setting is invalid, so retrying cannot succeed."""

    exit_status = 2


class RecordError(InputError):
    """Bytes or values are not a valid record in one of Judder's formats."""


class FormatVersionError(RecordError):
    """A record has a format version that this release cannot read, and may be valid otherwise."""
