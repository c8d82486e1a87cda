"""How we fare on LLVM's tests of the TOSA dialect: `python benchmarks/llvm_tests.py FOLDER [-v]`.

FOLDER is mlir/test/Dialect/Tosa of LLVM's sources. A case is invalid if it expects an error of the
verifier or of `--tosa-validate`, and is checked against the target that its RUN line names. With
`-v`, the functions that are not read and the invalid cases that are accepted are listed.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import tosakit
from tosakit.ops.profiles import EXTENSIONS

FUNCTION = re.compile(r"^\s*func\.func (?:private )?@([\w.$]+)(?=(?s:[^@])*\{\s*(?://.*)?$)", re.M)


def target_of(command):
    """The keywords of `load` and of `check`."""

    def listed(option):
        return ",".join(re.findall(rf"\b{option}s?=([\w,]+)", command)).upper().split(",")

    if "validate" not in command:
        return {}, {}
    profiles = [name.replace("_", "-") for name in listed("profile") if name.startswith("PRO_")]
    extensions = [f"EXT-{name.replace('_', '-')}" for name in listed("extension")]
    version = "1.1" if "1.1.draft" in command else "1.0" if "attach-target" in command else None
    return {"tosa_version": version}, {
        "profile": profiles or None,
        "extensions": [name for name in extensions if name in EXTENSIONS] if profiles else None,
        "level": "none" if "level=none" in command else "8k",
    }


def is_about_validity(command):
    """Not about what another pass cannot do, or about a target without any profile."""
    if "attach-target" in command and "profiles=" not in command:
        return False
    return "validate" in command or not re.search(r"-tosa-|-canonicalize", command)


def is_rejected(chunk, name, reading, target):
    try:
        return bool(tosakit.check(tosakit.load(chunk, entry=name, **reading), **target))
    except tosakit.TosaError:
        return True


def main(folder, is_verbose=False):
    counts, note = Counter(), print if is_verbose else lambda *_: None
    for path in sorted(Path(folder).glob("*.mlir")):
        text = path.read_text()
        command = next(iter(re.findall(r"// RUN:.*", text)), "")
        for chunk in text.split("// -----"):
            names, data = FUNCTION.findall(chunk), chunk.encode()
            if "expected-error" not in chunk:
                for name in names:
                    counts["functions"] += 1
                    try:
                        tosakit.load(data, entry=name)
                        counts["read"] += 1
                    except tosakit.TosaError as error:
                        note("not read:", path.name, name, error)
            elif is_about_validity(command):
                counts["invalid"] += 1
                if any(is_rejected(data, name, *target_of(command)) for name in names or [None]):
                    counts["rejected"] += 1
                else:
                    note("accepted:", path.name, re.search("expected-error.*", chunk)[0])
    print(f"{counts['read']} of {counts['functions']} functions are read")
    print(f"{counts['rejected']} of {counts['invalid']} invalid cases are rejected")


if __name__ == "__main__":
    main(sys.argv[1], "-v" in sys.argv)
