"""Failures that stop a turn from starting. Each message names the cause and the next step."""


class SetupError(Exception):
    pass


class MissingKeyError(SetupError):
    pass
