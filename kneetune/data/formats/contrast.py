"""A series' *contrast* is its weighting, and whether its fat is suppressed. It is told from the DICOM header."""

import re
from dataclasses import dataclass
from functools import lru_cache

# `fluid` and `nonfluid` are all that a sheet may say of a series whose header says nothing.
WEIGHTINGS = ("t1", "pd", "t2", "stir", "gre", "map", "fluid", "nonfluid")
UNKNOWN = "unknown"  # is shown for the contrast that has no name
VAGUE_WEIGHTINGS = ("", "fluid", "nonfluid")

# These patterns are matched against a description in lower case. Words are often run together, as in CORPDFS.
WORD_START = r"(?<![a-z])(sag|cor|ax|tra|[ft]?se|fs|pd|dp|[esw]){0,4}"
WORD_END = r"(?=fs|pd|dp|t[12]|fat|spa?ir|[ft]se|sag|cor|ax|tra|[^a-z]|$)"
SPIN_ECHO_WORDS = {
    "t1": re.compile(rf"{WORD_START}t1(?!\d)"),
    "pd": re.compile(rf"{WORD_START}(pd|dp|iw)w?{WORD_END}|proton"),
    "t2": re.compile(rf"{WORD_START}t2(?!\d)"),
}
STIR_WORDS = re.compile(r"stir|tirm")
MAP_WORDS = re.compile(r"(?<![a-z])map|t1.?rho")
GRADIENT_ECHO_WORDS = re.compile(r"t2.?(\*|star)|(?<![a-z])(gre|[bm]?ffe|medic|merge|me2d|de3d|dess|fiesta)(?![a-z])")
FAT_WORDS = re.compile(rf"{WORD_START}(fs|fsat|f/s|we|water){WORD_END}|fat.?(sat|sup)|spa?ir|wats|proset")
NO_FAT_WORDS = re.compile(r"(?<![a-z])(non?|without|w/?o|ohne|sans|sin)[ _-]?(fs|fat)")

FAT_CODES = {"FS", "SFS", "WE", "FAT", "FAT_AND_WATER"}  # of ScanOptions and SpectrallySelectedSuppression
WATER_IMAGE_TYPES = {"W", "WATER"}  # of a Dixon sequence
FAT_IMAGE_TYPES = {"F", "FAT", "OP", "OUT_PHASE", "OPP_PHASE"}  # likewise; these have no usual weighting
DECLARED_WEIGHTINGS = {"T1": "t1", "PROTON_DENSITY": "pd", "T2": "t2", "STIR": "stir", "T2_STAR": "gre"}

# Times in milliseconds.
STIR_INVERSION = (80, 260)  # what nulls fat, from the lowest fields to 3 T
T1_LONGEST_REPETITION = 1000
T1_LONGEST_ECHO = 25
T2_SHORTEST_ECHO = 60


@dataclass(frozen=True, order=True)
class Contrast:
    """What a series shows. `Contrast()` is that of a series of which nothing is known."""

    weighting: str = ""
    fat_suppressed: bool = False

    @property
    def name(self) -> str:
        """A name such as `t1` or `pd_fs`; empty if nothing is known."""
        if self.weighting == "stir" or not self.fat_suppressed:
            return self.weighting
        return f"{self.weighting}_fs".lstrip("_")

    @classmethod
    def named(cls, name: str) -> "Contrast | None":
        """Return the contrast with this name, if there is one."""
        for weighting in ("", *WEIGHTINGS):
            for fat_suppressed in (True, False):
                if cls(weighting, fat_suppressed).name == name:
                    return cls(weighting, fat_suppressed)
        return None

    @property
    def family(self) -> "Contrast":
        """What the contrasts share that hospitals use for one purpose, such as `pd_fs`, `t2_fs` and `stir`."""
        if self.weighting in ("pd", "t2", "stir") or self.name == "fs":
            return Contrast("fluid", self.fat_suppressed)
        if self.weighting == "t1":
            return Contrast("nonfluid", self.fat_suppressed)
        return self

    def may_be(self, other: "Contrast") -> bool:
        """Tell whether two contrasts are the same, as far as they are known."""
        either_is_vague = self.weighting in VAGUE_WEIGHTINGS or other.weighting in VAGUE_WEIGHTINGS
        return self == other or (self.family == other.family and either_is_vague)


@dataclass(frozen=True)
class ContrastTags:
    """The tags that bear on a contrast. Any may be absent. Times are in milliseconds."""

    description: str = ""
    image_type: tuple[str, ...] = ()
    sequence: tuple[str, ...] = ()  # ScanningSequence
    options: tuple[str, ...] = ()  # ScanOptions and SpectrallySelectedSuppression
    declared: str = ""  # AcquisitionContrast
    repetition: float | None = None
    echo: float | None = None
    inversion: float | None = None


@lru_cache(maxsize=4096)
def contrast_of(tags: ContrastTags) -> Contrast:
    """Tell a contrast from the description where that names one, and else from the sequence and its timing."""
    if FAT_IMAGE_TYPES.intersection(tags.image_type):
        return Contrast()
    description = tags.description.lower()
    fat_suppressed = _is_fat_suppressed(tags, description)
    # Other ways to suppress fat also use an inversion pulse, but say so.
    if STIR_WORDS.search(description) or (_nulls_fat(tags) and not fat_suppressed):
        return Contrast("stir", fat_suppressed=True)
    weighting = _described_weighting(description) or DECLARED_WEIGHTINGS.get(tags.declared) or _timed_weighting(tags)
    return Contrast(weighting, fat_suppressed or weighting == "stir")


def _is_fat_suppressed(tags: ContrastTags, description: str) -> bool:
    if FAT_CODES.intersection(tags.options) or WATER_IMAGE_TYPES.intersection(tags.image_type):
        return True
    return bool(FAT_WORDS.search(description)) and not NO_FAT_WORDS.search(description)


def _nulls_fat(tags: ContrastTags) -> bool:
    shortest, longest = STIR_INVERSION
    return "GR" not in tags.sequence and shortest <= (tags.inversion or 0) <= longest


def _described_weighting(description: str) -> str:
    """Return the one weighting that a description names. That of a dual echo names two, and so tells nothing."""
    if MAP_WORDS.search(description):
        return "map"
    named = [weighting for weighting, words in SPIN_ECHO_WORDS.items() if words.search(description)]
    if GRADIENT_ECHO_WORDS.search(description) and "t1" not in named:
        return "gre"
    return named[0] if len(named) == 1 else ""


def _timed_weighting(tags: ContrastTags) -> str:
    if "GR" in tags.sequence:
        return "gre"
    if not tags.echo or not tags.repetition:
        return ""
    if tags.echo >= T2_SHORTEST_ECHO:
        return "t2"
    if tags.repetition < T1_LONGEST_REPETITION and tags.echo <= T1_LONGEST_ECHO:
        return "t1"
    return "pd"
