"""The exploration bonuses, one per file, and their registry. They depend on spaces and transitions only."""

import pkgutil

from explore_wrappers.bonuses.base import Bonus
from explore_wrappers.utils.validation import check_choice

# Import paths, so that a bonus and its dependencies, such as torch, are imported only when it is used.
BONUSES: dict[str, str | type[Bonus]] = {
    "auto": "explore_wrappers.bonuses.auto:Auto",
    "counts": "explore_wrappers.bonuses.counts:Counts",
    "feature_counts": "explore_wrappers.bonuses.feature_counts:FeatureCounts",
    "hash": "explore_wrappers.bonuses.hashing:HashCounts",
    "hash_autoencoder": "explore_wrappers.bonuses.autoencoder_hash:AutoencoderHash",
    "pseudo_counts": "explore_wrappers.bonuses.cts:CTS",
    "pseudo_counts_pixelcnn": "explore_wrappers.bonuses.pixelcnn:PixelCNN",
    "exemplar": "explore_wrappers.bonuses.exemplar:AmortisedExemplar",
    "exemplar_k": "explore_wrappers.bonuses.k_exemplar:KExemplar",
    "rnd": "explore_wrappers.bonuses.rnd:RND",
    "icm": "explore_wrappers.bonuses.icm:ICM",
    "vime": "explore_wrappers.bonuses.vime:VIME",
    "noveld": "explore_wrappers.bonuses.noveld:NovelD",
    "e3b": "explore_wrappers.bonuses.e3b:E3B",
    "re3": "explore_wrappers.bonuses.re3:RE3",
    "ride": "explore_wrappers.bonuses.ride:RIDE",
    "ngu": "explore_wrappers.bonuses.ngu:NGU",
    "etd": "explore_wrappers.bonuses.etd:ETD",
    "deir": "explore_wrappers.bonuses.deir:DEIR",
    "disagreement": "explore_wrappers.bonuses.disagreement:Disagreement",
}


def register_bonus(name: str, bonus_class: type[Bonus]) -> None:
    """Add to `BONUSES` a bonus that is defined outside this package."""
    BONUSES[name] = bonus_class


def find_bonus(name: str | type[Bonus]) -> type[Bonus]:
    """Return the bonus class for a registered name, a "module:Class" path, or the class itself.

    Raises:
        ValueError: If `name` is not registered, or does not refer to a `Bonus` subclass.
        ImportError: If the path cannot be imported.
    """
    target: object = name
    if isinstance(name, str) and ":" not in name and "." not in name:
        check_choice("bonus", name, BONUSES)
        target = BONUSES[name]
    if isinstance(target, str):
        try:
            target = pkgutil.resolve_name(target)
        except (ImportError, AttributeError) as error:
            raise ImportError(f"Could not import the bonus {name!r} ({error}). Write it as module:Class.") from error
    if not (isinstance(target, type) and issubclass(target, Bonus)):
        raise ValueError(
            f"A bonus must be a name or a Bonus subclass (the class, with its options as keywords); got {target!r}. "
            "To share one bonus among several envs, add it to their vector env."
        )
    return target
