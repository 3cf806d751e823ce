"""The env families, which hold everything that the zoo knows about a particular simulator."""

from zoo.families import atari, doom, driving, minigrid, third_party
from zoo.families.base import EnvFamily

# The first match wins. A key also names the family's entry in a hyperparameter file.
FAMILIES: dict[str, EnvFamily] = {
    "minigrid": minigrid.MINIGRID,
    "atari": atari.ATARI,
    "driving": driving.DRIVING,
    "doom": doom.DOOM,
    "no_velocity": third_party.NO_VELOCITY,
    "box2d": third_party.BOX2D,
    "bullet": third_party.BULLET,
    "robotics": third_party.ROBOTICS,
    "minatar": third_party.MINATAR,
    "donkey": third_party.DONKEY,
}
