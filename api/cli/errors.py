"""How a command ends when it is not its input that is at fault."""


class ServerError(Exception):
    """The server could not be reached, or could not answer."""
