"""The pretrained agents inside the package."""

from pathlib import Path

from explore_wrappers.utils.validation import format_unknown_choice
from zoo.config.env_families import strip_module
from zoo.storage.records import CARD_FILE, Card, read_record

AGENTS_DIRECTORY = Path(__file__).parents[1] / "agents"


def read_pretrained_cards() -> dict[Path, Card]:
    """Return the card of each pretrained agent, by its directory."""
    return {file.parent: read_record(Card, file) for file in sorted(AGENTS_DIRECTORY.glob(f"*/{CARD_FILE}"))}


def find_pretrained(env: str, algo: str | None = None, bonus: str | None = None) -> Path:
    """Return the directory of the matching pretrained agent with the highest mean test return.

    Args:
        env: `Id` or `module:Id`.
        algo: The algorithm's name. None matches any.
        bonus: The bonus's name. None matches any.

    Raises:
        FileNotFoundError: If no agent matches.
    """
    cards = read_pretrained_cards()
    env_cards = {directory: card for directory, card in cards.items() if card.config.env_id == strip_module(env)}
    if not env_cards:
        raise FileNotFoundError(
            format_unknown_choice("env of a pretrained agent", env, {card.config.env for card in cards.values()})
        )
    scores = {
        directory: card.scores["test"]["mean_return"]
        for directory, card in env_cards.items()
        if algo in (None, card.config.algo) and bonus in (None, card.config.bonus)
    }
    if not scores:
        choices = "; ".join(f"algo {card.config.algo} with bonus {card.config.bonus}" for card in env_cards.values())
        raise FileNotFoundError(
            f"No pretrained agent for {env} has algo={algo} and bonus={bonus}. Choose from: {choices}."
        )
    return max(scores, key=scores.__getitem__)
