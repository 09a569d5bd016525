"""The one error that users see."""


class GpuleakError(Exception):
    """A failure to show to the user. Its message names the thing, the cause and the next step."""

    def __init__(self, message: str, exit_status: int = 2) -> None:
        super().__init__(message)
        self.exit_status = exit_status
