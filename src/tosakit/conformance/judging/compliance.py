"""The criteria that a descriptor states under `meta.compliance`."""

import math
from dataclasses import MISSING, fields, replace
from typing import Any

from tosakit.conformance.settings import Settings
from tosakit.numerics.precision import is_real
from tosakit.ops import accuracy
from tosakit.ops.accuracy import AbsError, Criterion, DotProduct, Exact, RescaleInexact
from tosakit.reference.expectation import Expectation

_CRITERIA: dict[str, type[Criterion]] = {
    **{each.mode: each for each in Criterion.__subclasses__() if each is not accuracy.Tolerance},
    "RELATIVE": accuracy.MaxRelative,
}
_OLD_KEYS = {"ksb": "ks"}


def as_stated(expected: Expectation, entry: Settings, is_old: bool = False) -> Expectation:
    """The expectation under the criterion of an entry of `meta.compliance.tensors`."""
    criterion = _criterion(entry)
    if isinstance(criterion, AbsError) and is_old:
        return expected  # its numbers go with bounds that the old models worked out differently
    suits_type = is_real(expected.type.dtype) != isinstance(criterion, RescaleInexact)
    lacks_bounds = criterion.needs_bounds and expected.bounds is None
    if not isinstance(criterion, Exact) and (lacks_bounds or not suits_type):
        message = f"is {criterion.mode}, which does not suit the operator or {expected.type}"
        raise entry.error("mode", message)
    return replace(expected, criterion=criterion)


def compliance_entry(expected: Expectation) -> dict[str, Any] | None:
    """The entry that states an expectation's criterion, if the specification has one."""
    criterion, declared = expected.criterion, expected.type
    if criterion.mode not in _CRITERIA:
        return None
    entry: dict[str, Any] = {
        "mode": criterion.mode,
        "data_type": declared.dtype.name,
        "shape": [*declared.shape],
    }
    info = {}
    for field in fields(criterion):
        value = getattr(criterion, field.name)
        is_unset = type(value) is not bool and value == field.default == 0
        if not is_unset:
            info[field.name] = value
    if info:
        entry[f"{criterion.mode.lower()}_info"] = info
    return entry


def with_data_set(expected: Expectation, recipes: Settings) -> Expectation:
    """A dot product's expectation, told which data set the recipes of its operands name."""
    if not isinstance(expected.criterion, DotProduct):
        return expected
    for name in recipes.values:
        info = recipes.child(name).child("dot_product_info")
        if "s" in info:
            criterion = replace(expected.criterion, s=info.get("s", int))
            return replace(expected, criterion=criterion)
    return expected


def _criterion(entry: Settings) -> Criterion:
    """A criterion's fields have the names of the keys in its mode's `_info` block."""
    mode = entry.get("mode", str)
    if mode not in _CRITERIA:
        raise entry.error("mode", f"is {mode!r}; the known ones are {', '.join(_CRITERIA)}")
    info, arguments = entry.child(f"{mode.lower()}_info"), dict[str, Any]()
    for field in fields(_CRITERIA[mode]):
        key = field.name if field.name in info else _OLD_KEYS.get(field.name, field.name)
        if key in info or field.default is MISSING:
            assert isinstance(field.type, type)
            value: float = info.get(key, field.type)
            arguments[field.name] = value
            is_too_low = value < 0 or (value == 0 and key == "normal_divisor")
            if key != "s" and (is_too_low or not value < math.ldexp(1, 1000)):
                raise info.error(key, f"is {value}, which is no bound")
    return _CRITERIA[mode](**arguments)
