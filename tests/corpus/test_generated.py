"""Fresh tests from Arm's generator, operator by operator, for the rows that the corpus lacks."""

import json
import random
import re
import shutil

import pytest

from tests.corpus.judging import fault_in_1x
from tosakit.conformance.descriptor import find_tests
from tosakit.formats.tensor_files import scale_path
from tosakit.ops import operators_in
from tosakit.versions import Version

pytestmark = pytest.mark.slow

NOT_GENERATED = {"CUSTOM", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"}
CASES = [
    (number, operator.name.lower())
    for number, version in (("1.0.2", Version.V1_0), ("1.1.0", Version.V1_1))
    for operator in operators_in(version)
    if operator.name not in NOT_GENERATED
]
# The generator gives 1.0 a type that only 1.1 gathers, and calls an empty shape a wrong rank.
MISLABELLED = re.compile(r"1\.0\.2/(gather|scatter)_.*_b_|1\.1\.0/slice_shape_ERRORIF_WrongRank")
MOST_TESTS = 250
EXTENSIONS_1_0 = "bf16 controlflow doubleround dynamic fft fp8e4m3 fp8e5m2 inexactround int16 int4"
EXTENSIONS = {"1.0.2": [f"tosa-ext-{name}" for name in EXTENSIONS_1_0.split()], "1.1.0": ["all"]}


def store_results(arm, folder):
    """Add the results of Arm's model under the corpus's names, unless it refuses the test."""
    descriptor = folder / "desc.json"
    fields = json.loads(descriptor.read_text())
    if fields["expected_failure"]:
        return True
    for kind, flags in (("expected", ()), ("precise", ("--precise_mode=1",))):
        command = ("--test_desc", descriptor, "--tosa_level", "EIGHTK", *flags)
        if arm.run("tosa_reference_model", *command).returncode:
            return False
        for name, file in zip(fields["ofm_name"], fields["ofm_file"], strict=True):
            stored = folder / f"{kind}-{name}.npy"
            for source, target in (
                (folder / file, stored),
                (scale_path(folder / file), scale_path(stored)),
                (folder / f"bounds_{file}", folder / f"bounds-{name}.npy"),
            ):
                if source.exists():
                    source.rename(target)
    fields["expected_result_file"] = [f"expected-{name}.npy" for name in fields["ofm_name"]]
    descriptor.write_text(json.dumps(fields))
    return True


@pytest.mark.parametrize(("version", "operator"), CASES)
def test_generated_tests_pass(arm_tools, tmp_path, version, operator):
    suite = tmp_path / "suite"
    pattern = f"^{operator}(_[0-9x]+|_mxfp|_const|_binary)?$"
    generated = arm_tools.run(
        "tosa_verif_build_tests",
        *("-o", suite, "--filter", pattern, "--tosa-version", version, "--seed", 11),
        *("--profile", "all", "--extension", *EXTENSIONS[version], "--test-type", "both"),
        *("--test-selection-criteria", "default", "--maximum-tests", 2),
        *("--conv-kernel", "2,1,2" if operator == "conv3d" else "2,3", "--max-conv-dilation", 2),
        *("--tensor-dim-range", "2,9"),
        *(["--random-const-inputs"] if operator != "while_loop" else []),  # there it crashes
    )
    folders = [path.parent for path in find_tests(suite)]
    folders = [each for each in folders if not MISLABELLED.match(f"{version}/{each.name}")]
    folders = random.Random(0).sample(folders, min(MOST_TESTS, len(folders)))
    usable = [folder for folder in folders if store_results(arm_tools, folder)]
    assert len(usable) > len(folders) / 2, generated.stdout + generated.stderr
    faults = {folder.name: fault_in_1x(folder, tmp_path) for folder in usable}
    assert {name: fault for name, fault in faults.items() if fault} == {}
    print(f"{len(usable)} of {len(folders)} tests were run")
    shutil.rmtree(suite)
