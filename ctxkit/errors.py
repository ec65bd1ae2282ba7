class Refused(Exception):
    """Input or an action that is rejected. The message is for the user, and names the cause."""

    def __init__(self, message: str, *, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
