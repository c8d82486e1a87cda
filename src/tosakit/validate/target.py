"""The implementation that a graph is checked for, and the smallest one that would do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tosakit.ops import profiles
from tosakit.ops.profiles import ANY_PROFILE, EXTENSIONS, FP, INT, NO_LEVEL, Level, Needs
from tosakit.ops.rules import Rule
from tosakit.validate.signature import Finding

PROFILE = Rule("profile", "The chosen profiles have the operator for these types.")
EXTENSION = Rule("extension", "The chosen extensions include all that the operator needs.")
COMPILE_TIME_CONSTANT = Rule(
    "compile-time-constant", "Without EXT-DYNAMIC, a constant gives each such operand."
)


@dataclass(frozen=True, slots=True)
class Target:
    """What an implementation has. By default, everything."""

    profiles: frozenset[str] = ANY_PROFILE
    extensions: frozenset[str] = EXTENSIONS
    level: Level = NO_LEVEL

    @classmethod
    def parse(
        cls, names: Iterable[str] | None, extensions: Iterable[str] | None, level: str
    ) -> "Target":
        """A target in a user's words. Naming a profile or an extension leaves out the others."""
        chosen_profiles = frozenset(map(profiles.parse_profile, _words(names)))
        chosen_extensions = frozenset(map(profiles.parse_extension, _words(extensions)))
        is_open = not chosen_profiles and extensions is None
        return cls(
            chosen_profiles or ANY_PROFILE,
            EXTENSIONS if is_open else chosen_extensions,
            profiles.parse_level(level),
        )

    def shortfalls(self, needs: Needs) -> Iterator[Finding]:
        if not needs.profiles & self.profiles:
            wanted, chosen = (" or ".join(sorted(each)) for each in (needs.profiles, self.profiles))
            yield PROFILE, f"with these types it needs {wanted}, but the target is {chosen}"
        for extension in sorted(needs.extensions - self.extensions):
            yield EXTENSION, f"it needs {extension}, which the target does not have"


def _words(names: Iterable[str] | None) -> list[str]:
    texts = [names] if isinstance(names, str) else names or ()
    return [word.strip() for text in texts for word in text.split(",")]


def smallest_target(all_needs: Iterable[Needs]) -> tuple[list[str], list[str]]:
    """The fewest profiles, PRO-INT if either would do, and the extensions that meet all needs."""
    distinct = set(all_needs)
    enough = (
        candidate
        for candidate in (INT, FP, ANY_PROFILE)
        if all(needs.profiles & candidate for needs in distinct)
    )
    return sorted(next(enough)), sorted({each for needs in distinct for each in needs.extensions})
