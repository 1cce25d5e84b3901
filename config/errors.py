"""The errors that the filter raises on purpose."""


class SmsFilterError(Exception):
    """An error that the user can fix. Its message is one line, with no password and no SMS."""


class NewerFormatError(SmsFilterError):
    """Stored data was written by a later release, and this one must not guess at it."""

    def __init__(self, found: str) -> None:
        super().__init__(f"{found}, newer than this smsfilter can read: upgrade smsfilter")
