"""Vehicle classes that isolate highway-env's tasks from each other.

`IntersectionEnv` overwrites the spacing and acceleration limits on its vehicle class, which would change the traffic
of every other task in the process.
"""

from highway_env.vehicle.behavior import IDMVehicle


class IntersectionCar(IDMVehicle):
    """Isolates the class attributes that `IntersectionEnv` overwrites from `IDMVehicle`."""


class Car(IDMVehicle):
    """Pins highway-env's defaults, in case an intersection made without `make_highway` modified `IDMVehicle`."""

    DISTANCE_WANTED = 5.0 + IDMVehicle.LENGTH
    COMFORT_ACC_MAX = 3.0
    COMFORT_ACC_MIN = -5.0
