"""Places as metres from the Earth's centre, in which no drive meets a pole or the date line."""

import numpy as np

from edgecrack.surveying.camera import Doubles

_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
"""Of WGS 84."""


def places_of(latitude_deg: Doubles, longitude_deg: Doubles) -> Doubles:
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg)
    normal_m = _RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    ring_m = normal_m * np.cos(latitude)
    z_m = normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([ring_m * np.cos(longitude), ring_m * np.sin(longitude), z_m], axis=-1)


def degrees_of(places: Doubles) -> Doubles:
    """…×2: longitude and latitude, of places on the surface."""
    x, y, z = np.moveaxis(places, -1, 0)
    latitude = np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y))
    return np.asarray(np.degrees(np.stack([np.arctan2(y, x), latitude], axis=-1)))
