"""A replay's scores as text, the same on the terminal and on the page."""

from slatebandit.replay.comparison import Comparison, Player
from slatebandit.replay.world import World

HEADINGS = ("player", "clicks", "missed", "spread", "of best")


def counted(number: int, noun: str) -> str:
    """Return "1 slot" or "2,000 periods"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(world: World) -> str:
    """Say in a line what was played."""
    slots = counted(world.slots, "ordered slot" if world.ordered else "slot")
    length = f"{counted(world.periods, 'period')} of {counted(world.rounds, 'round')}"
    return f"{counted(world.items, 'item')}, {slots}, {length}"


def share_of_best(comparison: Comparison, player: Player) -> str:
    """Return the player's clicks as a percentage of the oracle's."""
    return f"{player.total_clicks / comparison.oracle.total_clicks:.0%}"


def score_rows(comparison: Comparison) -> list[tuple[str, ...]]:
    """Return the cells under `HEADINGS`, a row for each player."""
    return [
        (
            player.name,
            f"{player.total_clicks:,.0f}",
            f"{player.total_missed:z,.0f}",
            "" if player.spread is None else f"±{player.spread:,.0f}",
            share_of_best(comparison, player),
        )
        for player in comparison.players
    ]


def score_note(comparison: Comparison) -> str:
    """Say how to read the table."""
    if comparison.seeds == 1:
        return "Expected clicks, from one run of each learner."
    return f"Expected clicks: the mean and standard deviation of {comparison.seeds} seeds."
