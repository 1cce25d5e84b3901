"""The error that the filter raises on purpose."""


class SmsFilterError(Exception):
    """Something the user can put right. Its message is one line, with no password and no SMS."""
