"""The marks that a field of `Settings` carries: what the setting affects, and which network it applies to."""

from enum import Enum, auto


class Effect(Enum):
    """What a setting changes that must be known before its trial starts.

    A setting without any of these marks changes only what the network learns.
    """

    PIXELS = auto()  # the prepared images in the cache
    LAYOUT = auto()  # how an exam's slices are grouped into samples
    COST = auto()  # the time and memory that one image takes
    BATCHES = auto()  # how many images a batch holds, and whether they are cropped
    START = auto()  # which network a trial starts from: its cell, or its starting weights
    RUNGS = auto()  # the epochs at which a trial can be judged
    PACING = auto()  # how soon a trial nears its final score. Where this varies, an early lead says little


class Only(Enum):
    """The one value of `trial.network` that a setting applies to. A setting without this mark applies to all."""

    CLASSIFIER = "classifier"
    UNET = "unet"
