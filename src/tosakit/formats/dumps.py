"""The names of the files in which a run's tensors are stored."""

from collections.abc import Iterable, Mapping

from tosakit.files import file_stems
from tosakit.ir.graph import Tensor


class TensorStems(dict[str, str]):
    """A file stem for each tensor, none of which is that of another's `_scale` file."""

    def __init__(self, tensors: Mapping[str, Tensor], names: Iterable[str]) -> None:
        names = list(names)
        scaled = {name for name in names if name in tensors and tensors[name].type.scale}
        taken = (f"{stem}_scale" for stem in file_stems(scaled).values())
        super().__init__(file_stems(names, taken))

    def __missing__(self, name: str) -> str:
        """A model that is lowered as it runs brings new names."""
        self[name] = file_stems([name], taken=self.values())[name]
        return self[name]
