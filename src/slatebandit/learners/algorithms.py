"""The algorithms by name. A new one is a `Settings` subclass and a line here."""

from slatebandit.learners.auto import Auto
from slatebandit.learners.comband import ComBand
from slatebandit.learners.implicit import MWIX
from slatebandit.learners.paper import MW
from slatebandit.learners.settings import Settings
from slatebandit.learners.share import MWShare

_KINDS: list[type[Settings]] = [Auto, MW, MWIX, MWShare, ComBand]
ALGORITHMS = {kind().name: kind for kind in _KINDS}


def as_settings(algorithm: object) -> Settings:
    """Return the settings that a bandit's `algorithm` argument stands for."""
    if isinstance(algorithm, Settings):
        return algorithm
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS:
        raise ValueError(
            f"algorithm {algorithm!r:.80} is unknown; use one of {', '.join(ALGORITHMS)}, "
            "or settings such as MW(eta=0.01)"
        )
    return ALGORITHMS[algorithm]()
