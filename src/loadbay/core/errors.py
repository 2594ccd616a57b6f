"""Errors, sorted once by who can mend them."""


class LoadbayError(Exception):
    """An error whose message says where it is and what to do. Users see it without a traceback."""


class DefinitionError(LoadbayError):
    """What the user wrote is wrong. Trying again unchanged cannot help."""


class NotFoundError(DefinitionError):
    """Nothing has the name or id that was given."""


class ConflictError(DefinitionError):
    """The request is sound, but does not fit the state of what it names."""


class DataError(LoadbayError):
    """This file or row is bad. Only this kind may fail, move or delete an input file."""


class UnavailableError(LoadbayError):
    """The environment is down, locked or full. The same work can succeed later."""


class LostSwap(UnavailableError):
    """Another writer moved the stream, or changed a lake's table. Start again from what it left."""

    def __str__(self) -> str:
        return "Another writer committed to the table first. Try again."


class FailedTestError(LoadbayError):
    """A load's test forbids a commit. No one file or row is to blame for certain."""


class PlanActiveError(LoadbayError):
    """The plan already has an active execution."""


class CanceledError(LoadbayError):
    """The step was asked to stop."""


def describe_error(error: BaseException) -> str:
    """What a user is told in place of a traceback."""
    return str(error) if isinstance(error, LoadbayError) else f"Unexpected {type(error).__name__}: {error}"
