"""Model Explorer's page in chromium, where it draws without a GPU, and so slowly."""

import shutil

import pytest

from tests.support.browser import Browser
from tests.viewing.graphs import MARKUP, loop

pytestmark = pytest.mark.slow


@pytest.fixture
def browser(tmp_path):
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    tab = Browser(program, tmp_path / "profile")
    yield tab
    tab.close()


def assert_quiet(browser, server):
    urls = {each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")}
    assert urls and [it for it in urls if not it.startswith((server.url, "data:", "blob:"))] == []
    assert browser.reported("Runtime.exceptionThrown") == []


def test_control_flow_with_a_problem_and_markup_in_names(serve, browser, tmp_path):
    graph = loop(tmp_path / "<b>loop.tosa")
    server = serve(graph, "--profile", "PRO-INT", "--extension", "EXT-CONTROLFLOW")
    browser.send("Page.navigate", url=server.url)
    text = browser.wait_for_text("needs PRO-FP")  # it opens on the problem
    assert f"{MARKUP}/y" in text and "<b>loop.tosa" in text
    assert browser.evaluate("document.querySelectorAll('img[src=x]').length") == 0
    assert browser.evaluate("document.title") != "1"

    page = server.start_page.replace("%22main%22", "%22body_0%22")
    browser.send("Page.navigate", url=server.url + page[1:])
    browser.wait_for_text("EQUAL")  # it has the same place in the body as CAST has in main
    assert_quiet(browser, server)


def test_mobilenet_with_its_times(serve, browser, shared_data):
    network = shared_data / "networks" / "tflite_mobilenet_v2_int8" / "model.tosa"
    server = serve(network, "--bench", "--threads", 1)
    browser.send("Page.navigate", url=server.url)
    assert "CONV2D" in browser.wait_for_text("on the fast engine")
    assert_quiet(browser, server)


def test_a_written_file_opens(serve, cli, browser, tmp_path):
    graph, written = loop(tmp_path / "loop.tosa"), tmp_path / "written.json"
    assert cli("view", graph, "--profile", "PRO-INT", "-o", written).status == 0
    browser.send("Page.navigate", url=f"{serve(graph).url}?data=%7B%22models%22:[]%7D")
    browser.wait_for_text("Select from your computer")
    root = browser.send("DOM.getDocument")["root"]["nodeId"]
    chooser = browser.send("DOM.querySelector", nodeId=root, selector="input[type=file]")
    browser.send("DOM.setFileInputFiles", files=[str(written)], **chooser)
    browser.wait_for_text("View selected models")
    buttons = "[...document.querySelectorAll('button')]"
    browser.evaluate(f"{buttons}.find(it => it.innerText.includes('View selected')).click()")
    assert "loop.tosa" in browser.wait_for_text("op node count")
