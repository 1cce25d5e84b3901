"""Define the exceptions for expected failures, which are shown to the user without a traceback."""


class SmsFilterError(Exception):
    """An error that the user can fix.

    The error's message is one line, and never contains a password or the text of an SMS.
    """


class NewerFormatError(SmsFilterError):
    """Raised when stored data has a newer release's format, which this release cannot read."""

    def __init__(self, found: str) -> None:
        super().__init__(f"{found}, newer than this smsfilter can read: upgrade smsfilter")
