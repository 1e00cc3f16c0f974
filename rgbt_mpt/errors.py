"""Exceptions that commands report as a one-line message."""


class BadInputError(Exception):
    """Invalid input; the message names the cause. Commands exit with status 2."""


class BadFrameError(BadInputError):
    """One image cannot be decoded. A stream skips the frame and continues."""


class UnavailableError(BadInputError):
    """A detector is not cached and cannot be downloaded."""


class RefusedError(Exception):
    """The input is valid, but the result fails validation. Commands exit with status 3."""


class TooDarkError(RefusedError):
    """Calibration failed because the RGB frames are too dark."""
