"""How a TOSA tensor stands for a tensor of the model that it was lowered from."""

from dataclasses import dataclass

from tosakit.ir.types import Shape, TensorType

_CHANNELS_LAST, _TRANSPOSED, _SIGNED = ":nhwc", ":transposed", ":signed"
_RESHAPED = ":reshaped"


@dataclass(frozen=True, slots=True)
class SourceTensor:
    name: str
    axes: tuple[int, ...] = ()
    """Transposing the TOSA tensor by these gives the source's. Empty if their layouts agree."""
    is_offset: bool = False
    """Whether the source's integers are unsigned, and held less half their range."""
    scale: float | None = None
    """If it is quantised as a whole, the source's `q` stands for `(q - zero_point) * scale`."""
    zero_point: int | None = None
    is_unsigned: bool = False
    """Whether the source's integers are unsigned, and held as the same bits."""
    shape: Shape | None = None
    """The source's, if it differs from the TOSA tensor's in axes of size 1."""

    @property
    def label(self) -> str:
        """The TOSA tensor's name, which is all that a written file keeps of this."""
        layout = _CHANNELS_LAST if self.axes == _from_channels_last(len(self.axes)) else _TRANSPOSED
        layout = layout if self.axes else "" if self.shape is None else _RESHAPED
        return self.name + layout + (_SIGNED if self.is_offset else "")

    @classmethod
    def from_label(cls, label: str, declared: TensorType) -> "SourceTensor | None":
        """What the name of a tensor in a converted file says, if anything."""
        unsigned = label.removesuffix(_SIGNED)
        name = unsigned.removesuffix(_CHANNELS_LAST)
        if name in (label, ""):
            return None
        axes = _from_channels_last(declared.rank) if name != unsigned else ()
        return cls(name, axes, unsigned != label and declared.dtype.is_integer)


def _from_channels_last(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))
