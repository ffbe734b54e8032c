"""What the engine raises, besides the library's ValueError and TypeError for bad input."""


class ServiceError(Exception):
    """A request was well formed, and could not be met."""


class UnknownBandit(ServiceError):
    """No bandit has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"no bandit is named {name!r:.80}; create it first")


class Conflict(ServiceError):
    """A bandit of this name exists, with other settings."""


class Overloaded(ServiceError):
    """Too much is waiting. Nothing was stored, and the request may be sent again."""


class StoreUnavailable(ServiceError):
    """The store failed. The request was stored whole or not at all, and may be sent again."""
