"""Reads the keys of a step's `info` that training and evaluation must interpret identically."""

from typing import Any


def get_room_id(info: dict[str, Any]) -> str | None:
    """Return `info["room"]`, with which an env can name the agent's current region, as a hashable and storable id."""
    return str(info["room"]) if "room" in info else None
