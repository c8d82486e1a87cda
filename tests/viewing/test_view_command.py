"""`tosakit view`: what it draws, its overlays and its server."""

import json
import sys
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tests.viewing.graphs import MARKUP, loop
from tosakit.runtime.model import TosaModel
from tosakit.viewing.drawing import draw
from tosakit.viewing.overlays import problem_overlay

EDGES = ROOT / "examples" / "edges.json"
RED = "#f05a46"


@pytest.fixture
def view(cli, tmp_path):
    def graphs(*arguments):
        outcome = cli("view", *arguments, "-o", tmp_path / "view.json")
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "view.json").read_text())["graphs"]

    return graphs


def attributes(node):
    return {each["key"]: each["value"] for each in node["attrs"]}


def colours(graph):
    return {it["label"]: it["style"]["backgroundColor"] for it in graph["nodes"] if "style" in it}


def test_operators_are_nodes_and_constants_their_attributes(view):
    (main,) = view(EDGES)
    nodes = main["nodes"]
    labels = ["input image", "CONV2D", "ABS", "REDUCE_SUM", "RESCALE", "output edges"]
    assert [each["label"] for each in nodes] == labels
    sources = [[edge["sourceNodeId"] for edge in each["incomingEdges"]] for each in nodes]
    assert sources == [[], *([each["id"]] for each in nodes[:-1])]
    shown = attributes(nodes[1])
    assert (shown["stride"], shown["input 1"]) == ("(1, 1)", "sobel: int8[2,3,3,1]")
    assert shown["input 2"] == "bias: int32[2] = 0 0"


def test_control_flow_links_to_its_blocks(view, tmp_path):
    graphs = {each["id"]: each["nodes"] for each in view(loop(tmp_path / "loop.tosa"))}
    links = {it["label"]: it.get("subgraphIds") for nodes in graphs.values() for it in nodes}
    assert sorted(links["WHILE_LOOP"] + links["COND_IF"]) == sorted(graphs.keys() - {"main"})
    assert graphs["main"][0]["label"] == f"input {MARKUP}"


@pytest.mark.parametrize("is_converted", [False, True])
def test_operators_are_grouped_under_their_source(view, cli, tmp_path, is_converted):
    pytest.importorskip("onnx")
    path = tmp_path / "model.onnxtxt"
    path.write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2,3] x) => (float[2,3] z) '
        '{ ["/a;b"] y = Softmax(x) \n [second] z = Softmax(y) }'
    )
    if is_converted:
        assert cli("convert", path, tmp_path / "model.tosa").status == 0
        path = tmp_path / "model.tosa"
    (main,) = view(path)
    prefix = "" if is_converted else "Softmax "
    groups = [each["namespace"] for each in main["nodes"] if each["label"] == "EXP"]
    assert groups == [f"{prefix}.a,b", f"{prefix}second"]


def test_a_problem_is_on_its_node(view, tmp_path):
    main, *_ = view(
        loop(tmp_path / "loop.tosa"), "--profile=PRO-INT", "--extension=EXT-CONTROLFLOW"
    )
    assert colours(main) == {"CAST": RED}
    assert "needs PRO-FP" in attributes(main["nodes"][-2])["check"]


def test_a_graph_with_a_cycle_and_an_undeclared_tensor_is_drawn():
    graph = tosakit.load(EDGES).graph
    nodes = [
        replace(it, inputs=("strength", "nothing")) if it.op == "ABS" else it
        for it in graph.main.nodes
    ]
    model = TosaModel(replace(graph, blocks={"main": replace(graph.main, nodes=tuple(nodes))}))
    (main,) = draw(model)
    overlay = problem_overlay([main], tosakit.check(model))
    assert "ABS" in [main.nodes[int(each)]["label"] for each in overlay.marks["main"]]
    edges = [
        (it["sourceNodeId"], node["id"]) for node in main.nodes for it in node["incomingEdges"]
    ]
    assert all(int(source) < int(target) for source, target in edges)


def test_a_steps_time_is_on_its_last_operator(view, monkeypatch):
    monkeypatch.setattr("tosakit.cli.view._BENCH_SECONDS", 0)
    (main,) = view(EDGES, "--bench", "--threads", 1)
    assert RED in colours(main).values()
    for node in main["nodes"]:
        assert "style" not in node or f"{node['label']}, on" in attributes(node)["bench ms"]


def test_the_first_wrong_layer_of_diff_is_red(view, cli, tmp_path):
    dumps, given = tmp_path / "dumps", ("-i", ROOT / "examples" / "square.json")
    cli("run", EDGES, *given, "--dump", dumps)
    np.save(dumps / "magnitudes.npy", np.load(dumps / "magnitudes.npy") + 1)
    report = tmp_path / "report.json"
    text = cli("diff", EDGES, *given, "--against", dumps, "--json").out
    report.write_text(text.replace("\n", "\r\n"), "utf-16", newline="")  # as PowerShell saves it

    (main,) = view(EDGES, "--diff", report)
    assert [label for label, colour in colours(main).items() if colour == RED] == ["ABS"]
    assert attributes(main["nodes"][1])["diff"] == "agrees"

    other = cli("view", loop(tmp_path / "loop.tosa"), "--diff", report, "-o", tmp_path / "x.json")
    assert other.status == 3 and "another graph" in other.err
    assert cli("view", EDGES, "--diff", report, "-o", report).status == 3
    assert "`tosakit compare --json`" in cli("view", EDGES, "--compare", report).err


def test_the_worst_layer_of_compare_is_red(view, cli, tmp_path):
    for file, gain, offset in (("a.tosa", 2, 0), ("b.tosa", 2.02, 0.5)):
        b = tosakit.GraphBuilder()
        size = b.abs(b.input("x", (64,), "fp32"), name="size")
        moved = b.add(b.mul(size, gain, name="scaled"), offset, name="moved")
        tosakit.save(b.finish({"y": b.negate(moved)}), tmp_path / file)
    np.save(tmp_path / "x.npy", np.linspace(-1, 1, 64, dtype=np.float32))
    graphs, report = (tmp_path / "a.tosa", tmp_path / "b.tosa"), tmp_path / "report.json"
    report.write_text(cli("compare", *graphs, "-i", tmp_path / "x.npy", "--json").out)

    (main,) = view(graphs[1], "--compare", report)
    assert sorted(colours(main), key=colours(main).get)[:2] == ["ADD", "MUL"]
    shown = {it["label"]: attributes(it).get("compare dB") for it in main["nodes"]}
    assert shown["MUL"] == "first, own 40.0, accumulated 40.0"  # an error of one in a hundred
    assert shown["ADD"].startswith("worst, own ") and shown["ABS"] == "no error"


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"format": "tosakit-diff-report", "first": 1, "tensors": [1]}']
)
def test_what_is_no_report_is_refused(cli, tmp_path, text):
    (tmp_path / "report.json").write_text(text)
    outcome = cli("view", EDGES, "--diff", tmp_path / "report.json", "-o", tmp_path / "out.json")
    assert outcome.status == 3 and "report.json" in outcome.err


def test_only_the_server_needs_the_extra(cli, view, monkeypatch):
    monkeypatch.setitem(sys.modules, "model_explorer", None)
    outcome = cli("view", EDGES, "--no-browser")
    assert outcome.status == 3 and "`view` extra" in outcome.err
    assert view(EDGES)


def get(server, path, **headers):
    connection = HTTPConnection(*server.server_address, timeout=20)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read(), response.headers


def test_the_server_gives_only_the_page_and_only_to_this_machine(serve, cli):
    server = serve(EDGES)
    assert server.server_address[0] == "127.0.0.1"
    status, page, headers = get(server, get(server, "/")[2]["Location"])
    assert status == 200 and b"<app-root>" in page and b"https://" not in page
    assert headers["Content-Security-Policy"].startswith("default-src 'self' ")
    assert get(server, "/", Host="other.test")[0] == 403
    assert get(server, "/../server.py")[0] == 404
    assert get(server, f"/api/v1/read_text_file?path={EDGES}")[0] == 404
    taken = cli("view", EDGES, "--no-browser", "--port", server.server_port)
    assert taken.status == 3 and "cannot listen" in taken.err


def test_model_explorers_own_classes_take_the_graphs(tmp_path):
    manager = pytest.importorskip("model_explorer.extension_manager").ExtensionManager
    extensions = manager(["tosakit.viewing"])
    extensions.BUILTIN_ADAPTER_MODULES = []
    extensions.load_extensions()
    path = str(loop(tmp_path / "loop.tosa"))
    command = {"extensionId": "tosakit", "cmdId": "convert", "modelPath": path, "settings": {}}
    main, *others = extensions.run_cmd(command)["graphs"]
    assert (main["nodes"][1]["label"], len(others)) == ("WHILE_LOOP", 4)
