"""Texts as people and tools write them, with results worked out by hand."""

import re

import numpy as np
import pytest

import tosakit

F2, I2 = "tensor<2xf32>", "tensor<2xi32>"


def function(body, inputs="", results="", name="main"):
    return f"func.func @{name}({inputs}) -> ({results}) {{\n{body}\n}}\n"


def unary(line, given=F2, gives=None, name="main"):
    """A function of `%x`, whose last line here makes `%y`."""
    gives = gives or given
    return function(f"{line}\nreturn %y : {gives}", f"%x: {given}", gives, name)


def applying(op, name):
    return unary(f"%y = tosa.{op} %x : ({F2}) -> {F2}", name=name)


def constant(value, of, after=""):
    line = f'%y = "tosa.const"() {{values = {value} : {of}}} : () -> {of}'
    return function(f"{line}\nreturn %y : {of}", results=of) + after


def load(text, **options):
    return tosakit.load(text.encode(), **options)


def run(text, *inputs, **options):
    graph = load(text, **options)
    arrays = [np.array(x, port.dtype) for x, port in zip(inputs, graph.inputs, strict=True)]
    outputs = [x.tolist() for x in tosakit.Session(graph, engine="reference").run(arrays).values()]
    return outputs[0] if len(outputs) == 1 else outputs


def refusal(text, **options):
    with pytest.raises(tosakit.TosaError) as caught:
        tosakit.Session(load(text, **options))
    return str(caught.value)


RESOURCE = (
    '{-# dialect_resources: { builtin: { other: "0x04000000", w: "0x040000000100FEFF" } } #-}'
)


@pytest.mark.parametrize(
    ("value", "of", "expected"),
    [
        ("dense<3>", "tensor<2x1xi32>", [[3], [3]]),
        ("dense<[[1, -2], // a > b\n [0x10, 255]]>", "tensor<2x2xi8>", [[1, -2], [16, -1]]),
        ("dense<[true, false]>", "tensor<2xi1>", [True, False]),
        ("dense<[1.5, 0xFF800000, 1.0e-45]>", "tensor<3xf32>", [1.5, -np.inf, 2.0**-149]),
        ("dense<-2.5e+00>", "tensor<f16>", -2.5),
        ('dense<"0x0100FEFF">', "tensor<2xi16>", [1, -2]),
        ('dense<"0x0100">', "tensor<2xi16>", [1, 1]),
        ('dense<"0x010FF2">', "tensor<3xi4>", [1, -1, 2]),
        ('dense<"0x010000000000FEFFFFFFFFFF">', "tensor<2xi48>", [1, -2]),
        ('dense<"0x010001">', "tensor<3xi1>", [True, False, True]),
        ('dense<"0x0501">', "tensor<9xi1>", [True, False, True, *[False] * 5, True]),
        ("dense<[200, 1]>", "tensor<2xui8>", [200, 1]),
        ('dense<["0x01", "0xFE"]>', "tensor<2x!tosa.mxint8>", [1, -2]),
        ("dense<[1, -2]>", "tensor<2xmxi8>", [1, -2]),
        ("sparse<[[0, 1], [1, 0], [0, 1]], [5, -6, 7]>", "tensor<2x2xi8>", [[0, 5], [-6, 0]]),
        ("sparse<[0, 2], 1.5>", "tensor<3xf32>", [1.5, 0, 1.5]),
        ('sparse<[[2], [0]], "0x0100FEFF">', "tensor<3xi16>", [-2, 0, 1]),
        ("sparse<1, true>", "tensor<2x2xi1>", [[False, False], [False, True]]),
        ("sparse<>", "tensor<2xi32>", [0, 0]),
        ("dense_resource<w>", "tensor<2xi16>", [1, -2]),
    ],
)
def test_constants(value, of, expected):
    assert run(constant(value, of, RESOURCE)) == expected


@pytest.mark.parametrize(
    "line",
    [
        "tosa.maximum %x, %n nan_mode<IGNORE>",
        "tosa.maximum %x, %n {nan_mode = IGNORE}",
        'tosa.maximum %x, %n {nan_mode = "IGNORE", other.note = [1, {a}]}',
        "tosa.maximum %x,\n  %n {nan_mode = #tosa<nan_mode IGNORE>}",
        '"tosa.maximum"(%x, %n) <{nan_mode = #tosa.nan_mode<IGNORE>}>',
        '"tosa.maximum"(%x, %n) {nan_mode = #mode}',
    ],
)
def test_every_spelling_of_an_attribute(line):
    nan = "%n = tosa.const values(dense<0x7FC00000> : !pair) : () -> !pair"
    aliases = f"#mode = #tosa.nan_mode<IGNORE>\n!pair = {F2}\n"
    assert run(aliases + unary(f"{nan}\n%y = {line} : (!pair, !pair) -> !pair"), [1, 2]) == [1, 2]


CONVERTED = """\
module attributes {tfl.metadata = {version = "1.5\\00\\FF}"}} {
  func.func @main(%arg0: tensor<?x2x!quant.uniform<u8:f32, 0.5:128>>) -> tensor<?x2xui8>
      attributes {tf.entry_function = {inputs = "image:0", outputs = "a/b"}} {
    %m = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
    %s = "tosa.const"() <{values = dense<30> : tensor<1xi8>}> : () -> tensor<1xi8>
    %z = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
    %o = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
    %0 = tosa.rescale %arg0, %m, %s, %z, %o {input_unsigned = true, output_unsigned = false,
      per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
      : (tensor<?x2x!quant.uniform<u8:f32, 0.5:128>>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>,
         tensor<1xi8>) -> tensor<?x2xi8>
    %1 = tosa.reverse %0 {axis = 1 : i32} : (tensor<?x2xi8>) -> tensor<?x2xi8>
    %2 = tosa.rescale %1, %m, %s, %o, %z {input_unsigned = false, output_unsigned = true,
      per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
      : (tensor<?x2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x2xui8>
    return %2 : tensor<?x2xui8>
  }
}"""


def test_ports_keep_their_names_signs_and_scales(tmp_path):
    tosakit.save(load(CONVERTED), tmp_path / "again.mlir")
    for text in (CONVERTED, (tmp_path / "again.mlir").read_text()):
        (x,), (y,) = load(text).inputs, load(text).outputs
        assert (x.name, x.shape, x.dtype) == ("image:0", (None, 2), np.uint8)
        assert (x.scale, x.zero_point, y.name, y.dtype) == (0.5, 128, "a/b", np.uint8)
        assert run(text, [[200, 3]]) == run(text, [[200, 3]], shapes={x.name: (1, 2)}) == [[3, 200]]
    with pytest.raises(tosakit.UnusableError, match="uint8 runs from 0 to 255"):
        tosakit.Session(load(CONVERTED)).run([[[-1, 0]]])


def test_unsigned_values_are_cast_as_such_and_never_taken_for_signed():
    cast = "%y = tosa.cast %x : (tensor<2xui8>) -> " + F2
    assert run(unary(cast, "tensor<2xui8>", F2), [200, 1]) == [200, 1]
    flagged = "%y = tosa.cast %x {input_unsigned = true} : (tensor<1xi8>) -> tensor<1xui16>"
    assert run(unary(flagged, "tensor<1xi8>", "tensor<1xui16>"), [-1]) == [255]
    greatest = "%y = tosa.maximum %x, %x : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>"
    assert "line 2, column 6" in refusal(unary(greatest, "tensor<2xui8>"))


def test_each_result_is_an_output_of_its_own():
    body = f"%y = tosa.abs %x : ({F2}) -> {F2}\nreturn %y, %x, %y : {F2}, {F2}, {F2}"
    text = function(body, f"%x: {F2}", f"{F2}, {F2}, {F2}")
    assert [port.name for port in load(text).outputs] == ["result0", "result1", "result2"]
    assert run(text, [-1, 2]) == [[1, 2], [-1, 2], [1, 2]]


@pytest.mark.parametrize(
    "head", [f"%c -> ({F2})", f"%c : tensor<i1> -> {F2}", f"%c () : tensor<i1> () -> {F2}"]
)
def test_branches_see_the_values_around_them(head):
    body = f"""%y = tosa.cond_if {head} {{
      %0 = tosa.abs %x : ({F2}) -> {F2}
      tosa.yield %0 : {F2}
    }} else {{
      tosa.yield %x : {F2}
    }}
    return %y : {F2}"""
    text = function(body, f"%x: {F2}, %c: tensor<i1>", F2)
    assert [run(text, [-1, 2], choice) for choice in (True, False)] == [[1, 2], [-1, 2]]


LOOP = """\
tosa.variable @calls = dense<0> : tensor<i32>
func.func private @count(%a: tensor<i32>) -> tensor<i32> {
  %one = "tosa.const"() {values = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = tosa.variable_read @calls : tensor<i32>
  %1 = tosa.add %0, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
  tosa.variable_write @calls, %1 : tensor<i32>
  %2 = tosa.add %a, %a : (tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return %2 : tensor<i32>
}
func.func @double(%x: tensor<i32>, %limit: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %r:2 = tosa.while_loop (%a = %x, %b = %x)
      : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>) {
    %0 = tosa.greater %limit, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %0 : tensor<i1>
  } do {
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %0 = func.call @count(%b) : (tensor<i32>) -> tensor<i32>
    tosa.yield %b, %0 : tensor<i32>, tensor<i32>
  } loc(#there)
  %n = tosa.variable_read @calls : tensor<i32>
  return %r#0, %n : tensor<i32>, tensor<i32>
}
#here = loc("model.py":3:7)
#there = loc("loop"(#here))
"""


def test_loops_calls_variables_and_locations():
    assert run(LOOP, 3, 20) == [12, 3]
    origin = load(LOOP).graph.main.nodes[0].origin
    assert (origin.place, origin.location) == ("line 11, column 10", 'loc("loop"("model.py":3:7))')


def test_choosing_a_function():
    chunks = f"// RUN: x\n{applying('abs', 'a')}\n// -----\n// CHECK: y\n{applying('ceil', 'b')}"
    assert re.search("mlir-entry.*--entry: a, b$", refusal(chunks))
    assert "no function 'c'" in refusal(chunks, entry="c")
    assert [run(chunks, [-1.5, 2], entry=name) for name in ("a", "@b")] == [[1.5, 2], [-1, 2]]
    with_main = chunks + applying("floor", "main")
    assert run(with_main, [-1.5, 2]) == [-2, 2]
    assert "a, b, main" in load(with_main).notices[0]


def test_a_broken_chunk_hinders_only_itself():
    text = f"func.func @a( {{\n// -----\n{applying('abs', 'b')}"
    assert refusal(text).startswith("line 1, column 15")
    assert run(text, [-1, 2], entry="b") == [1, 2]


def test_of_a_pass_dump_the_last_counts():
    text = "".join(
        f"// -----// IR Dump After {op} (x) //----- //\n{applying(op, 'f')}\n"
        for op in ("abs", "ceil")
    )
    assert run(text, [-1.5, 2]) == run(text, [-1.5, 2], entry="f") == [-1, 2]
    assert run(text, [-1.5, 2], entry="f#1") == [1.5, 2]
    assert load(text).notices == ("read f#2 at line 8, column 1; --entry picks among f#1, f#2",)


def shape(name, *sizes):
    data = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
    return f"%{name} = tosa.const_shape {{values = {data}}} : () -> !tosa.shape<{len(sizes)}>\n"


@pytest.mark.parametrize("rows", ["3", "?"])
def test_a_size_of_minus_one_is_worked_out(rows):
    given, cut = f"tensor<{rows}x2xi32>", f"tensor<{rows.replace('3', '2')}x1xi32>"
    flat = f"tensor<{rows.replace('3', '2')}xi32>"
    lines = shape("start", 1, 1) + shape("size", -1, -1) + shape("flat", -1)
    lines += (
        f"%0 = tosa.slice %x, %start, %size : ({given}, !tosa.shape<2>, !tosa.shape<2>) -> {cut}"
    )
    lines += f"\n%y = tosa.reshape %0, %flat : ({cut}, !tosa.shape<1>) -> {flat}"
    assert run(unary(lines, given, flat), [[1, 2], [3, 4], [5, 6]]) == [4, 6]


def test_the_version_is_the_first_that_fits_unless_one_is_stated():
    wide = unary("%y = tosa.abs %x : (tensor<2xi64>) -> tensor<2xi64>", "tensor<2xi64>")
    unranked = unary(f"%y = tosa.abs %x : ({F2}) -> tensor<*xf32>", F2, "tensor<*xf32>")
    versions = [str(load(text).graph.version) for text in (applying("abs", "f"), wide, unranked)]
    assert versions == ["1.0", "1.1", "1.1"]
    assert run(unranked, [-1, 2]) == [1, 2]
    target = 'tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k">'
    assert "TOSA 1.0 takes" in refusal(f"module attributes {{{target}}} {{\n{wide}}}")
    assert "TOSA 1.0 takes" in refusal(wide, tosa_version="1.0")


FOREIGN = unary(
    f"""%e = tensor.empty() : {F2}
  %n = "tfl.no_value"() : () -> none
  %0 = linalg.generic {{indexing_maps = [affine_map<(d0) -> (d0)>]}}
      ins(%x : {F2}) outs(%e : {F2}) {{
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  }} -> {F2}
  %w = "tosa.const"() {{values = dense_resource<__elided__> : {F2}}} : () -> {F2}
  %1 = "tfl.abs"(%0, %n) : ({F2}, none) -> {F2}
  %y = tosa.add %1, %w : ({F2}, {F2}) -> {F2}"""
)


def test_what_cannot_run_is_named_and_the_rest_is_checked(cli, tmp_path):
    def found(text):
        return [(x.operator, x.place, x.rule) for x in tosakit.check(load(text))]

    refused = [
        ("tensor.empty", "line 2, column 6", "mlir-dialect"),
        ("tfl.no_value", "line 3, column 8", "mlir-dialect"),
        ("linalg.generic", "line 4, column 8", "mlir-dialect"),
        ("tosa.const", "line 9, column 8", "mlir-elided"),
        ("tfl.abs", "line 10, column 8", "mlir-dialect"),
    ]
    assert found(FOREIGN) == refused
    wrong = FOREIGN.replace("tosa.add", "tosa.bitwise_or")
    assert found(wrong) == [*refused, ("tosa.bitwise_or", "line 11, column 8", "type-row")]
    (tmp_path / "g.mlir").write_text(FOREIGN)
    assert cli("run", tmp_path / "g.mlir", "--random-inputs", 0).status == 3
    info = cli("info", tmp_path / "g.mlir")
    assert (info.status, "1 linalg.generic" in info.out, "x: fp32[2]" in info.out) == (
        0,
        True,
        True,
    )


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_problem_with_the_data_has_its_line(engine):
    graph = load(unary(f"\n  %y = tosa.intdiv %x, %x : ({I2}, {I2}) -> {I2}", I2))
    with pytest.raises(tosakit.UnpredictableError, match=r"tosa\.intdiv line 3, column 8"):
        tosakit.Session(graph, engine=engine).run([np.int32([1, 0])])


SUM = f"%y = tosa.reduce_sum %x {{axis = 0 : i32}} : ({F2}) -> tensor<1xf32>"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x {", "%z {", "2, column 6: malformed [mlir-symbol]: %z is not defined"),
        ("%y =", "%x =", "2, column 6: malformed [mlir-symbol]: %x is defined twice"),
        (
            "i32}",
            "i32",
            "2, column 41: malformed [mlir-syntax]: expected ',' or '}', but found ':'",
        ),
        ("0 : i32", "#nothing", "2, column 33: malformed [mlir-symbol]: #nothing is not defined"),
        ("0 : i32", '"0"', "2, column 6 ('result0'): invalid [attribute]: axis must be an integer"),
        ("0 : i32", "300 : i8", "2, column 33: malformed [mlir-syntax]: 300 does not fit 8 bits"),
        ("0 : i32", "1", "2, column 6 ('result0'): invalid [axis]"),
        (F2, I2, "2, column 6: invalid [mlir-type]: %x is tensor<2xf32>, but is used as"),
        ("1xf32", "1xf64", "invalid [mlir-type]: TOSA has no type tensor<1xf64>"),
        ("reduce_sum", "mean", "tosa.mean line 2, column 6 ('result0'): invalid [operator]"),
        ("%x {", "%x, %x {", "has 2 operand values, but 1 operand types"),
    ],
)
def test_problems_have_their_place(old, new, message):
    assert message in refusal(unary(SUM.replace(old, new), F2, "tensor<1xf32>"))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("dense<[1, 2, 3]>", "has 4 elements, but 3 are given"),
        ("dense<[[1], [2, 3, 4]]>", "brackets do not nest"),
        ("dense<[[1, 2], [3, 256]]>", "256 does not fit 8 bits"),
        ("sparse<[[0, 2]], [1]>", "an index lies outside"),
        ("sparse<[[0, 1]], [1, 2]>", "has 1 elements, but 2 are given"),
        ("sparse<[0, 1], [1]>", "brackets do not nest"),
        ("dense<1.5>", "'1.5' is not an integer"),
        ('dense<"0x010203">', "takes 4 bytes, but there are 3"),
        ('dense<"0x0102030">', "pairs of hexadecimal digits"),
    ],
)
def test_data_must_fit_its_type(value, message):
    text = refusal(constant(value, "tensor<2x2xi8>"))
    assert text.startswith("line 2, column 6: malformed [mlir-data]")
    assert message in text


def calling(name, callee):
    calls = "".join(f"%{y} = call @{callee}(%x) : ({F2}) -> {F2}\n" for y in "zy")
    return unary(calls, name=name)


def test_limits():
    doubling = "".join(calling(f"f{n}", f"f{n + 1}") for n in range(40)) + applying("abs", "f40")
    assert "TOSAKIT_MAX_OPERATORS" in refusal(doubling)
    deep = "".join(calling(f"f{n}", f"f{n + 1}") for n in range(2000))
    assert "TOSAKIT_MAX_NESTING" in refusal(deep)
    assert "mlir-recursion" in refusal(calling("f", "f"))
    for opener in ("module {", "#a = [", "#a = {a = ", "!a = tensor<", "#a = ("):
        nested = opener + opener.removeprefix("#a = ").removeprefix("!a = ") * 5000
        assert "nest more than 100 deep" in refusal(f"module {{}}\n{nested}")
    assert "TOSAKIT_MAX_RANK" in refusal(constant("dense<0>", f"tensor<{'1x' * 33}i8>"))
    assert "TOSAKIT_MAX_TENSOR_BYTES" in refusal_to_run(
        constant("dense<0>", f"tensor<{1 << 40}xi8>")
    )


def refusal_to_run(text):
    with pytest.raises(tosakit.TosaError) as caught:
        run(text)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"model.mlir\n```mlir\n{text}```\n".encode("utf-8-sig"),
        lambda text: "".join(f"{n} {x}\n" for n, x in enumerate(text.splitlines(), 1)).encode(),
        lambda text: f"{text}WARNING: Different TOSA spec in flatbuffer\n".encode(),
    ],
)
def test_as_people_save_it(saved):
    outputs = tosakit.Session(tosakit.load(saved(LOOP))).run([3, 20])
    assert [each.item() for each in outputs.values()] == [12, 3]


def test_doubles_may_be_given_as_their_bits():
    of = "tensor<1x!quant.uniform<i8:f32, 0x4170000000000000:3>>"
    assert load(unary(f"%y = tosa.identity %x : ({of}) -> {of}", of)).inputs[0].scale == 2**24
    bounds = "{min_val = 0.0 : f64, max_val = 0x7FF0000000000000 : f64}"
    assert run(unary(f"%y = tosa.clamp %x {bounds} : ({F2}) -> {F2}"), [-1, 9]) == [0, 9]


@pytest.mark.parametrize(
    "message",
    [
        "a.mlir:3:8: error: failed to legalize operation\n  %0 = tosa.abs %x\n  ^\n",
        "<unknown>:0: note: see current operation: %0 = tosa.abs",
        "PLEASE submit a bug report and include the crash backtrace.\nStack dump:\n",
    ],
)
def test_a_pass_dump_between_its_input_and_the_compilers_messages(message):
    dump = f"// -----// IR Dump After x (x) //----- //\n{applying('ceil', 'f')}\n{message}\n"
    assert run(applying("abs", "f") + dump * 2, [-1.5, 2]) == [-1, 2]


def test_an_attribute_that_counts_for_nothing_is_noted():
    line = f"%y = tosa.maximum %x, %x {{nanmode = IGNORE, my.note}} : ({F2}, {F2}) -> {F2}"
    assert load(unary(line)).notices == (
        "ignored 'nanmode' at line 2, column 6, as tosa.maximum has no such attribute",
    )
    assert load(unary(line.replace("nanmode", "nan_mode"))).notices == load(LOOP).notices == ()


def test_the_number_of_results_is_bounded_only_by_the_text():
    types = ", ".join([F2] * 1200)
    many = function(f"return {', '.join(['%x'] * 1200)} : {types}", f"%x: {F2}", types, "many")
    caller = f"%y:1200 = call @many(%x) : ({F2}) -> ({types})\nreturn %y#1100 : {F2}"
    assert run(many + function(caller, f"%x: {F2}", F2), [1, 2]) == [1, 2]
    assert "more results than" in refusal(unary("%y:999, %z:999 = some.operation"))


def test_one_program_serves_every_batch():
    session = tosakit.Session(load(CONVERTED), engine="fast")
    batches = [{"image:0": np.ones((rows, 2), np.uint8)} for rows in (3, 5, 6)]
    first, *others = (session._program_for(each)[0] for each in batches)
    assert all(each is first for each in others)
