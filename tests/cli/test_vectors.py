"""Vectors for a test bench: gcc and Icarus Verilog give each tensor back, and so does tosakit."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx.models import written
from tests.support.graphs import case, fed
from tests.support.small_network import small_network
from tosakit.formats.vectors import hex_lines, read_vector
from tosakit.ir.types import BlockScale, TensorType
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import DTYPES, DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

NAMES = [
    *("*/ #error x /*", "a/b", "a_b", "A_B", "??/\n#error", "int", "1", "../up", "größe\\"),
    *("manifest", '"); $finish; //', "x" * 300, "x" * 301),
]
LABELS = ["int4", "int8", "int16", "int32", "int48", "int64", "bool", "fp16", "bf16", "fp32"]
LABELS += ["fp8e5m2", "fp4e2m1", "fp6e2m3"]


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def codes_of(label, count=7):
    """Elements as unsigned integers, with the extremes."""
    dtype = DTYPES[label]
    bits = 1 if label == "bool" else dtype.bits
    edges = [1 << bits - 1, (1 << bits - 1) - 1, (1 << bits) - 1]
    if label == "fp32":
        edges = [1 << 31, 0x7F800000, 0xFF800000, 1, 0x7F7FFFFF]
    others = np.random.default_rng(bits).integers(0, 1 << min(bits, 30), count)
    return [*edges, *others.tolist()][:count]


def array_of(label, count=7):
    dtype, codes = DTYPES[label], codes_of(label, count)
    if dtype.is_integer:
        return np.array([x - (x >> dtype.bits - 1 << dtype.bits) for x in codes], dtype.numpy)
    return np.array(codes, f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def words_of(label, word_bits):
    bits = DTYPES[label].bits
    stream = sum(code << bits * at for at, code in enumerate(codes_of(label)))
    return [stream >> at & (1 << word_bits) - 1 for at in range(0, 7 * bits, word_bits)]


@pytest.fixture
def write(cli, tmp_path):
    """Writes a constant of each type under a hostile name, and gives each label with its entry."""
    builder = Builder(Version.V1_1)
    pairs = zip(LABELS, NAMES, strict=True)
    outputs = [builder.const(array_of(label), DTYPES[label], name) for label, name in pairs]
    tosakit.save(builder.graph(outputs), tmp_path / "g.tosa", "1.1")

    def write(*options):
        outcome = cli("run", tmp_path / "g.tosa", "-o", tmp_path / "out", "--format", *options)
        assert outcome.status == 0, outcome.err
        entries = json.loads((tmp_path / "out" / "manifest.json").read_text())["tensors"]
        assert [entry["name"] for entry in entries] == NAMES
        return list(zip(LABELS, entries, strict=True))

    return write


def test_raw_bytes(write, cli, tmp_path):
    for label, entry in write("bin"):
        assert list((tmp_path / "out" / entry["file"]).read_bytes()) == words_of(label, 8)
    assert cli("verify", tmp_path / "g.tosa", tmp_path / "out").status == 0


def test_c_headers_compile_together(write, tmp_path):
    entries = write("c")
    lines = ["#include <stdio.h>", *(f'#include "out/{x["file"]}"' for _, x in entries * 2)]
    lines.append("int main(void) {")
    for _, entry in entries:
        name = entry["symbol"].removeprefix("tensor_")
        lines.append(f"if (count_of_{name} != 7 || shape_of_{name}[0] != 7) return 1;")
        lines.append(f"fwrite(tensor_{name}, sizeof tensor_{name}, 1, stdout);")
    (tmp_path / "main.c").write_text("\n".join([*lines, "return 0; }\n"]), "utf-8")
    flags = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run([tool("gcc"), *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert list(printed) == [byte for label in LABELS for byte in words_of(label, 8)]


@pytest.mark.parametrize("word_bits", [None, 12, 128])
def test_icarus_verilog_loads_the_hex_files(write, cli, tmp_path, word_bits):
    entries = write("hex", *(("--word-bits", word_bits) if word_bits else ()))
    assert cli("verify", tmp_path / "g.tosa", tmp_path / "out").status == 0
    memories, steps, expected = [], [], []
    for at, (label, entry) in enumerate(entries):
        words = words_of(label, entry["word_bits"])
        assert entry["word_bits"] == (word_bits or DTYPES[label].bits)
        shutil.copy(tmp_path / "out" / entry["file"], tmp_path / f"{at}.hex")
        memories.append(f"reg [{entry['word_bits'] - 1}:0] m{at} [0:{len(words) - 1}];")
        steps.append(f'$readmemh("{at}.hex", m{at});')
        steps += [f'$display("%0d", m{at}[{number}]);' for number in range(len(words))]
        expected += map(str, words)
    lines = ["module bench;", *memories, "initial begin", *steps, "end", "endmodule\n"]
    (tmp_path / "bench.v").write_text("\n".join(lines))
    subprocess.run([tool("iverilog"), "bench.v", "-o", "bench"], cwd=tmp_path, check=True)
    outcome = subprocess.run([tool("vvp"), "bench"], cwd=tmp_path, capture_output=True, text=True)
    assert outcome.stdout.splitlines() == expected


@pytest.mark.parametrize("label", LABELS)
def test_hex_is_read_back_at_any_width(tmp_path, label):
    dtype = DTYPES[label]
    for count in (1, 2, 3, 7):
        for word_bits in (None, 4, 8, 20, 32, 64, 4096):
            array = array_of(label, count)
            (tmp_path / "x.hex").write_bytes(b"".join(hex_lines(array, dtype, word_bits)))
            result = read_vector(tmp_path / "x.hex", TensorType(dtype, (count,)))
            assert (result.dtype, result.tobytes()) == (array.dtype, array.tobytes())


@pytest.fixture
def feed(cli, tmp_path):
    """Runs a graph that gives back three int8s from a file."""
    tosakit.save(case("IDENTITY", [fed("int8", [0] * 3)], "int8").graph, tmp_path / "g.tosa")

    def feed(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = cli("run", tmp_path / "g.tosa", "-i", tmp_path / name)
        return outcome.out.partition("  ")[2].strip() or outcome.err

    return feed


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff01\r\nFE\r\n\r\n7F",
        "// 0x00000000\n1 fe /* two\nlines */ 7_f // last",
        "@10\n0x01\n@11 0xfe 0x7f\n",
        "00000001\nfffffffe\n0000007f\n",
        "fe01\n007f\n",
    ],
)
def test_hex_as_simulators_and_people_write_it(feed, text):
    assert feed("x.MEM", text) == "1 -2 127"


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("x.bin", b"PK{", "80 75 123"),
        ("x.bin", '{"type": "int8", "data": [1, 2, 3]}', "1 2 3"),
        ("x.bin", b"1234", "it has 4 bytes, but int8[3] takes 3"),
        ("x.hex", "01\nxx\n03\n", "line 2: malformed [tensor-file]: 'x' stands for unknown bits"),
        ("x.hex", "1\n-2\n3\n", "'-' is not a hexadecimal digit"),
        ("x.hex", "01\n02\n", "it has 2 words"),
        ("x.hex", "", "it has 0 words"),
        ("x.hex", "01\n1fe\n03\n", "word 2, 1fe, does not fit"),
        ("x.hex", "01\n@5\n02\n03\n", "@5"),
    ],
)
def test_other_files(feed, name, content, says):
    assert says in feed(name, content)


@pytest.fixture
def network(tmp_path):
    example = small_network()
    tosakit.save(example.graph, tmp_path / "g.tosa")
    (tmp_path / "x.bin").write_bytes(example.inputs["x"].tobytes())
    return tmp_path / "g.tosa", "-i", tmp_path / "x.bin"


def spoil(path):
    content = bytearray(path.read_bytes())
    content[0] = ord("1") if content[0] == ord("0") else ord("0")
    path.write_bytes(content)


@pytest.mark.parametrize("form", ["npy", "bin", "hex"])
def test_a_dump_has_a_manifest_and_can_be_compared(cli, network, tmp_path, form):
    dump = tmp_path / "dump"
    assert cli("run", *network, "--dump", dump, "-o", dump, "--format", form).status == 0
    entries = json.loads((dump / "manifest.json").read_text())["tensors"]
    assert {x["file"] for x in entries} | {"manifest.json"} == {x.name for x in dump.iterdir()}
    by_name = {entry["name"]: entry for entry in entries}
    assert by_name["conv1"]["order"] < by_name["scaled1"]["order"] < by_name["y"]["order"]
    wanted = {"operator": "CONV2D", "shape": [1, 8, 8, 4], "type": "int32", "constant": False}
    assert by_name["conv1"].items() >= wanted.items()
    assert by_name["weight1"]["constant"] and by_name["x"]["input"] and by_name["y"]["output"]
    assert cli("diff", network[0], "--against", dump).status == 0
    again = "-i", dump / f"x.{form}", "--dump", dump, "--format", form
    assert cli("run", network[0], *again).status == 0
    if form != "npy":
        spoil(dump / f"relu1.{form}")
        report = json.loads(cli("diff", network[0], "--against", dump, "--json").out)
        assert (report["first"], report["unknown"]) == ("relu1", [])


def test_an_extracted_layer_has_vectors(cli, network, tmp_path):
    test, out = tmp_path / "layer", tmp_path / "out"
    cut = "--from", "relu1", "--to", "scaled2", "-o", test
    assert cli("extract", *network, *cut, "--format", "hex").status == 0
    entries = json.loads((test / "manifest.json").read_text())["tensors"]
    files = {entry["name"]: test / entry["file"] for entry in entries}
    assert len(files["weight2"].read_text().split()) == 4 * 3 * 3 * 4
    assert cli("run", test, "-i", files["relu1"], "-o", out, "--format", "hex").status == 0
    assert (out / "ref-scaled2.hex").read_text() == files["scaled2"].read_text()
    assert cli("verify", test, out).status == 0
    spoil(out / "ref-scaled2.hex")
    assert cli("verify", test, out).status == 1
    assert cli("run", test, "-o", out).status == 0
    assert "ref-scaled2.hex is not read" in cli("verify", test, out).out


@pytest.mark.parametrize("form", ["bin", "hex"])
def test_another_formats_ports_keep_their_types_and_scales(cli, tmp_path, form):
    text = """g (uint8[2] x, int64[2] n) => (uint8[2] y, int64[2] m)
        <float s = {0.5}, float t = {1}, uint8 z = {10}>
        {r = DequantizeLinear(x, s, z)  y = QuantizeLinear(r, t, z)  m = Identity(n)}"""
    model, dump = tmp_path / "m.onnx", tmp_path / "dump"
    onnx.save(written(text), model)
    np.savez(tmp_path / "in.npz", x=np.uint8([200, 0]), n=np.int64([-1, 5]))
    first = cli("run", model, "-i", tmp_path / "in.npz", "--dump", dump, "--format", form)
    inputs = "-i", dump / f"x.{form}", "-i", dump / f"n.{form}"
    assert cli("run", model, *inputs).out == first.out == "y: uint8[2]  105 5\nm: int64[2]  -1 5\n"
    assert cli("diff", model, "--against", dump).status == 0
    entries = {x["name"]: x for x in json.loads((dump / "manifest.json").read_text())["tensors"]}
    facts = {name: (x["type"], x["scale"], x["zero_point"]) for name, x in entries.items()}
    assert (facts["x"], facts["y"]) == (("uint8", 0.5, 10), ("uint8", 1, 10))
    assert facts["y:signed"] == ("int8", 1, -118)


def test_block_scales_lie_beside_their_values(cli, tmp_path):
    builder = Builder(Version.V1_1)
    x = builder.input(DType.FP32, [1, 64], "x")
    scaled = TensorType(DType.FP4E2M1, (1, 64), BlockScale(DType.FP8UE8M0))
    tosakit.save(builder.graph([builder.add("CAST", [x], scaled, name="y")]), tmp_path / "g", "1.1")
    np.save(tmp_path / "x.npy", reals := np.arange(64, dtype="f")[None])
    arguments = tmp_path / "g", "-i", tmp_path / "x.npy"
    assert cli("run", *arguments, "-o", tmp_path / "out", "--format", "bin").status == 0
    _, scales = block_scale.split(block_scale.quantize(reals, DType.FP4E2M1, 32), 32)
    assert (tmp_path / "out" / "y_scale.bin").read_bytes() == scales.tobytes()
    assert cli("verify", *arguments, tmp_path / "out").status == 0


@pytest.mark.parametrize(
    "options", ["--format hex", "-o . --word-bits 8", "-o . --format hex --word-bits 7"]
)
def test_options_that_cannot_be_used(cli, network, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    assert cli("run", *network, *options.split()).status == 3


def test_an_input_is_not_overwritten(cli, network, tmp_path):
    before = (tmp_path / "x.bin").rename(tmp_path / "y.bin").read_bytes()
    outcome = cli("run", network[0], "-i", tmp_path / "y.bin", "-o", tmp_path, "--format", "bin")
    assert outcome.status == 3 and (tmp_path / "y.bin").read_bytes() == before
