"""Whole networks, beside Arm's reference model, IREE, OpenVINO, LiteRT and TFLite Micro.

    pip install ai-edge-litert tflite-micro openvino iree-base-compiler iree-base-runtime
    OPENBLAS_NUM_THREADS=1 python benchmarks/networks.py [--folder DIR] [--iree-cache DIR] [NAME...]

Each network is a folder with `model.tosa`, `input_0.npy`, `golden_0.npy`, and perhaps
`model.tflite`. A peer that is not installed is left out. `--tflite` gives only the second
table, in which tosakit too runs `model.tflite`.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from side_by_side import (
    NETWORKS,
    arm_model,
    best_times,
    geometric_mean,
    print_header,
    print_row,
    take_turns,
    time_ratio,
)

import tosakit

TIMED = ("one", "xnnpack", "openvino", "iree", "arm", "plain")


def litert_call(folder, image, kernels="AUTO"):
    """By default with XNNPACK."""
    if not (folder / "model.tflite").exists() or not importlib.util.find_spec("ai_edge_litert"):
        return None
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(folder / "model.tflite"),
        num_threads=1,
        experimental_op_resolver_type=OpResolverType[kernels],
    )
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    image = image.view(source["dtype"])

    def call():
        interpreter.set_tensor(source["index"], image)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return call


def openvino_call(folder, image):
    """With fp32 kept as fp32, where it would choose bf16."""
    if not (folder / "model.tflite").exists() or not importlib.util.find_spec("openvino"):
        return None
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(str(folder / "model.tflite"), "CPU", settings)
    request = model.create_infer_request()
    image = image.view(model.input().element_type.to_dtype())
    return lambda: request.infer([image], share_inputs=True)[0]


def micro_call(folder, image):
    """None also for the old uint8 models, which TFLite Micro does not run."""
    if "uint8" in folder.name or not importlib.util.find_spec("tflite_micro"):
        return None
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(folder / "model.tflite"), arena_size=1 << 25)

    def call():
        interpreter.set_input(image, 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    return call


def iree_call(folder, image, cache):
    if not importlib.util.find_spec("iree"):
        return None
    import iree.compiler
    import iree.runtime
    import tosa_tools

    compiled = cache / f"{folder.name}.vmfb"
    if not compiled.exists():
        translate = Path(next(iter(tosa_tools.__path__))) / "bin" / "tosa-translate"
        text = cache / f"{folder.name}.mlir"
        command = [translate, "--deserialize", folder / "model.tosa", "-o", text]
        subprocess.run(command, check=True, capture_output=True)
        options = ["--iree-llvmcpu-target-cpu=host"]
        module = iree.compiler.compile_file(
            str(text), target_backends=["llvm-cpu"], extra_args=options
        )
        compiled.write_bytes(module)
    main = iree.runtime.load_vm_flatbuffer(compiled.read_bytes(), driver="local-sync").main
    return lambda: main(image).to_host()


def measure(folder, cache):
    """Print a network's row, and give our time as a share of XNNPACK's."""
    graph, image = tosakit.load(folder / "model.tosa"), np.load(folder / "input_0.npy")
    inputs, golden = {graph.inputs[0].name: image}, np.load(folder / "golden_0.npy")
    one, two = (tosakit.Session(graph, threads, "fast") for threads in (1, 2))
    (output,) = one.run(inputs).values()
    tolerance = 1e-5 * np.abs(golden).max() if golden.dtype.kind == "f" else 0
    np.testing.assert_allclose(output, golden, rtol=0, atol=tolerance)

    contenders = {
        "one": lambda: one.run(inputs),
        "two": lambda: two.run(inputs),
        "xnnpack": litert_call(folder, image),
        "openvino": openvino_call(folder, image),
        "iree": iree_call(folder, image, cache),
    }
    turns = take_turns({name: call for name, call in contenders.items() if call}, 6)
    best = {name: min(times) for name, times in turns.items()}
    plain = tosakit.Session(graph, engine="reference")
    arm = arm_model((folder / "model.tosa").read_bytes(), inputs)
    best |= best_times({"arm": arm, "plain": lambda: plain.run(inputs)}, 1.5)
    share = time_ratio(turns["one"], turns["xnnpack"]) if "xnnpack" in turns else None
    print_row(
        folder.name,
        *(best[name] * 1e3 if name in best else None for name in TIMED),
        share and f"{share:.2f}",
        best["arm"] / best["one"],
        f"{time_ratio(turns['one'], turns['two']):.2f} / {best['one'] / best['two']:.2f}",
    )
    return share


def measure_tflite(folder):
    """Print the row of a network that is run from its .tflite file."""
    path, held = folder / "model.tflite", np.load(folder / "input_0.npy")
    model, twin = tosakit.load(path), tosakit.load(folder / "model.tosa")
    image = held.view(model.inputs[0].dtype)
    ours, converted = (tosakit.Session(each, 1, "fast") for each in (model, twin))
    inputs, twin_inputs = {model.inputs[0].name: image}, {twin.inputs[0].name: held}
    peers = {
        "litert": litert_call(folder, image, "BUILTIN_REF"),
        "micro": micro_call(folder, image),
    }
    if peers["litert"]:
        (output,), expected = ours.run(inputs).values(), peers["litert"]()
        tolerance = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(output, expected, rtol=0, atol=tolerance)
    turns = take_turns(
        {"ours": lambda: ours.run(inputs), "twin": lambda: converted.run(twin_inputs)}, 2
    )
    best = {name: min(times) for name, times in turns.items()}
    others = {name: call for name, call in peers.items() if call}
    best |= best_times(others | {"load": lambda: tosakit.load(path).graph}, 1)
    print_row(
        folder.name,
        *(
            best[x] * 1e3 if x in best else None
            for x in ("load", "ours", "twin", "litert", "micro")
        ),
        f"{time_ratio(turns['ours'], turns['twin']):.2f}",
        best["litert"] / best["ours"] if "litert" in best else None,
    )


def print_tflite_table(folders):
    print_header(
        *("Network", "Load, ms", "tosakit, ms", "Converted, ms", "LiteRT's reference, ms"),
        *("TFLite Micro, ms", "Time / converted's", "Speed / LiteRT's reference"),
    )
    for folder in folders:
        if (folder / "model.tflite").exists():
            measure_tflite(folder)


def print_tosa_table(chosen, iree_cache):
    print_header(
        *(
            "Network",
            "tosakit, ms",
            "XNNPACK, ms",
            "OpenVINO, ms",
            "IREE, ms",
            "Arm's model, ms",
            "Reference engine, ms",
        ),
        *(
            "Time / XNNPACK's",
            "Speed / Arm's",
            "Two threads' speed-up, median / best",
        ),
    )
    with tempfile.TemporaryDirectory() as scratch:
        cache = iree_cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        shares = [share for folder in chosen if (share := measure(folder, cache))]
    if shares:
        print(f"\nGeometric mean of the time as a share of XNNPACK's: {geometric_mean(shares):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="measure only networks with one of these in name")
    parser.add_argument("--folder", type=Path, default=NETWORKS)
    parser.add_argument("--iree-cache", type=Path, help="keep IREE's compiled modules here")
    parser.add_argument("--tflite", action="store_true", help="give only the second table")
    arguments = parser.parse_args()
    folders = [path.parent for path in sorted(arguments.folder.glob("*/model.tosa"))]
    if not folders:
        sys.exit(f"no networks in {arguments.folder}")
    chosen = [f for f in folders if any(name in f.name for name in arguments.names or [""])]
    if not arguments.tflite:
        print_tosa_table(chosen, arguments.iree_cache)
    print_tflite_table(chosen)


if __name__ == "__main__":
    main()
