"""What a .tflite file may hold besides its operators, and the forms in which it is saved."""

import pickle
import textwrap

import numpy as np
import pytest

import tosakit
from tests.support.savings import FORMS, JSON_ONLY
from tests.support.tflite_models import ModelBuilder, random_array
from tests.support.tflite_results import assert_same
from tests.tflite import samples
from tests.tflite.test_operators import compare
from tosakit import UnusableError

CLASSIFIER = samples.classifier().bytes()


def inputs_for(data, **options):
    rng = np.random.default_rng(1)
    return [random_array(rng, x.dtype, x.shape) for x in tosakit.load(data, **options).inputs]


def outputs_of(data):
    return list(tosakit.Session(tosakit.load(data)).run(inputs_for(CLASSIFIER)).values())


def refusal(data, **options):
    with pytest.raises(UnusableError) as caught:
        tosakit.load(data, **options)
    return str(caught.value)


def test_ports_are_the_models_own():
    model = pickle.loads(pickle.dumps(tosakit.load(CLASSIFIER)))
    assert [
        (x.name, x.type_text, x.scale, x.zero_point) for x in (*model.inputs, *model.outputs)
    ] == [
        ("image", "uint8[1,6,6,2]", np.float32(0.02), 120),
        ("scores", "uint8[1,5]", 1 / 256, 0),
    ]


def test_tensors_know_their_sources():
    sources = {
        x.source.name: x.source for x in tosakit.load(CLASSIFIER).tensors.values() if x.source
    }
    assert {"pixels", "features", "means", "logits", "shares"} <= set(sources)
    assert (sources["logits"].scale, sources["logits"].zero_point) == (np.float32(0.04), 3)


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_dynamic_batch_follows_the_inputs(engine):
    runs = [inputs_for(CLASSIFIER, shapes={"image": (n, 6, 6, 2)}) for n in (1, 3, 7, 1)]
    assert compare(CLASSIFIER, runs, "litert", engine)
    assert "declares uint8[batch,6,6,2]" in refusal(CLASSIFIER, shapes={"image": (1, 7, 6, 2)})


def test_old_operator_codes_and_buffers_past_the_flatbuffer():
    model = samples.classifier()
    for codes in model.document["operator_codes"]:
        del codes["code"]
    outside = model.bytes_with_buffers_outside()
    assert_same(outputs_of(outside), outputs_of(CLASSIFIER))
    assert "truncated" in refusal(outside[:-1])


def test_signatures():
    data = samples.two_signatures().bytes()
    assert "'add', 'sub'" in tosakit.load(data).notices[0]
    model = tosakit.load(data, entry="sub")
    assert [x.name for x in model.inputs] == ["y", "x"]
    assert tosakit.Session(model).run({"x": [5.0, 7], "y": [1.0, 2]})["result"].tolist() == [4, 5]
    assert "its signatures are 'add', 'sub'" in refusal(data, entry="mul")


@pytest.mark.parametrize(
    "model",
    [
        samples.sparse_layer("float32", 1),
        samples.sparse_layer("float32", 4, "Uint8List"),
        samples.sparse_layer("int8", 16, "Uint16List"),
        samples.sparse_layer("int8", 4, is_densified=True),
        samples.narrow_layer("INT4", "int8"),
        samples.narrow_layer("INT4", "float32"),
        samples.narrow_layer("INT2", "int8"),
    ],
)
def test_sparse_and_narrow_weights(model):
    assert compare(model.bytes(), [inputs_for(model.bytes())], "litert")


def test_all_that_is_refused_is_said_at_once():
    model = ModelBuilder()
    x = model.input("float32", [3])
    for name in ("UNIQUE", "UNIQUE", "RFFT2D", "ethos-u"):
        model.operator(name, [x], [model.output("float32", [3])])
    first, second, third = refusal(model.bytes()).splitlines()
    assert first.startswith("UNIQUE #0") and first.endswith("(and 1 more like it)")
    assert "complex" in second and "compiled by Vela" in third


def as_c(form="0x{:02x}", before="unsigned char model_tflite[] = {\n", after=None, data=CLASSIFIER):
    lines = textwrap.wrap(", ".join(map(form.format, data)), 72, initial_indent="  ")
    after = f"\n}};\nunsigned int model_tflite_len = {len(data)};\n" if after is None else after
    return before + "\n".join(lines) + after


_FIRMWARE = """/* Copyright {0x54} */
#ifndef MODEL_H
#include <cstdint>
const int kInput[] = {1, 2, 3};  // not the model
alignas(16) const unsigned char g_model[] DATA_ALIGN_ATTRIBUTE =
{"""
C_ARRAYS = {
    "xxd": as_c(),
    "upper-case": as_c("0X{:02X}"),
    "decimal": as_c("{}"),
    "from-a-pipe": as_c(before="", after="\n"),
    "firmware": as_c("{:#x}", _FIRMWARE, ",};\n#endif\n"),
}


@pytest.mark.parametrize("style", C_ARRAYS)
def test_a_c_array_opens(style):
    assert_same(outputs_of(C_ARRAYS[style].encode()), outputs_of(CLASSIFIER))


@pytest.mark.parametrize("form", [each for each in FORMS if each not in JSON_ONLY])
def test_a_c_array_opens_however_it_was_saved(form):
    assert tosakit.load(FORMS[form](as_c())).importer.data == CLASSIFIER


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (as_c(after=""), "no closing brace"),
        (as_c(after=", ...};"), "'...' is not a byte"),
        (as_c(after="};\nint model_len = 99999;"), "its length is given as 99,999"),
        (as_c() + as_c(), "a second model"),
    ],
    ids=range(4),
)
def test_a_faulty_c_array_names_its_line(text, cause):
    message = refusal(text.encode())
    assert message.startswith("line ") and cause in message


def test_every_command_takes_a_model(cli, tmp_path):
    path, image = tmp_path / "model.tflite", tmp_path / "image.npy"
    path.write_bytes(CLASSIFIER)
    np.save(image, inputs_for(CLASSIFIER)[0])
    assert "uint8[1,6,6,2]" in cli("info", path).out
    for arguments in (
        ("check", path),
        ("run", path, "-i", image, "-o", tmp_path / "out", "--dump", tmp_path / "dump"),
        ("diff", path, "--against", tmp_path / "dump", "-i", image),
        ("bench", path, "--seconds", 0.01, "--match", "micro"),
        ("extract", path, "-i", image, "--to", "features", "-o", tmp_path / "layer"),
        ("convert", path, tmp_path / "model.tosa"),
    ):
        outcome = cli(*arguments)
        assert outcome.status == 0, outcome
    assert_same([np.load(tmp_path / "out" / "scores.npy")], outputs_of(CLASSIFIER))
    assert "input 'image' is int8, with the bits of the uint8" in outcome.out
    (written,) = (
        tosakit.Session(tosakit.load(tmp_path / "model.tosa"))
        .run([np.load(image).view("int8")])
        .values()
    )
    assert_same([written.view("uint8")], outputs_of(CLASSIFIER))
