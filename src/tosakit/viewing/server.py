"""Serving Model Explorer's page with one graph.

Its own server asks PyPI and GitHub for updates, and reads any file that a request names. This one
gives out the page's files and the graph, to this machine only.
"""

import json
import mimetypes
import re
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.parse import quote

from tosakit.errors import malformed, missing_extra
from tosakit.viewing.drawing import Drawing, Json
from tosakit.viewing.overlays import Overlay

_HOST = "127.0.0.1"
_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'self'"
_WEB_FONTS = re.compile(rb'<link rel="preconnect"[^>]*>|@font-face\{[^}]*url\(https:[^}]*\}')
"""The page has its own copies of them, and the policy would not stop a preconnect."""
_JSON_LOADER = {"id": "builtin_json", "name": "JSON", "type": "adapter", "fileExts": ["json"]}


def web_app() -> Path:
    """The folder of Model Explorer's page. Importing its package would take seconds."""
    spec = find_spec("model_explorer")
    if spec is None or spec.origin is None:
        raise missing_extra("without -o FILE, the viewer", "view")
    return Path(spec.origin).with_name("web_app")


class ViewServer(ThreadingHTTPServer):
    """Port 0 stands for any that is free."""

    def __init__(
        self, label: str, drawings: Sequence[Drawing], overlays: Sequence[Overlay], port: int = 0
    ) -> None:
        folder = web_app()
        files = (path for path in folder.rglob("*") if path.is_file())
        self.files = {f"/{path.relative_to(folder).as_posix()}": path for path in files}
        self.files["/"] = self.files["/index.html"]
        self.answers: dict[str, Any] = {
            "/api/v1/get_extensions": [_JSON_LOADER],
            "/api/v1/load_graphs_json?graph_index=0": {"graphs": [it.to_json() for it in drawings]},
        }
        for number, overlay in enumerate(overlays):
            content = {"content": json.dumps(overlay.to_json())}
            self.answers[f"/api/v1/load_node_data?node_data_index={number}"] = content
        sources = [f"node_data://{each.name}/{number}" for number, each in enumerate(overlays)]
        data = {
            "models": [{"url": f"graphs://{label}/0"}],
            "nodeData": sources,
            "uiState": {"paneStates": [_first_sight(label, drawings, overlays)]},
        }
        self.start_page = f"/?data={quote(json.dumps(data))}"
        try:
            super().__init__((_HOST, port), _PageHandler)
        except OSError as error:
            raise malformed("option", f"cannot listen on port {port}: {error.strerror}") from error

    def server_bind(self) -> None:
        """Without the lookup of the host's name, which may ask a name server."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a tab was closed
            super().handle_error(request, client_address)

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.server_port}/"


def _first_sight(label: str, drawings: Sequence[Drawing], overlays: Sequence[Overlay]) -> Json:
    """The page opens on the hottest node of the first overlay, or else on the entry block."""
    marked = [
        (mark.heat, drawing, drawing.nodes[int(node)])
        for drawing in (drawings if overlays else ())
        for node, mark in overlays[0].marks.get(drawing.name, {}).items()
        if mark.heat
    ]
    _, drawing, node = max(
        marked, key=lambda each: each[0], default=(0, drawings[0], dict[str, Any]())
    )
    return {
        "selectedCollectionLabel": label,
        "selectedGraphId": drawing.name,
        "selectedNodeId": node.get("id", ""),
        "deepestExpandedGroupNodeIds": [],
        "widthFraction": 1,
    }


class _PageHandler(BaseHTTPRequestHandler):
    server: ViewServer

    def do_GET(self) -> None:
        server, path = self.server, self.path.partition("?")[0]
        # Another site's page could reach us under a name of its own that resolves to this machine.
        if self.headers.get("Host", "").partition(":")[0] not in (_HOST, "localhost"):
            self._send(HTTPStatus.FORBIDDEN)
        elif self.path == "/":
            self._send(HTTPStatus.FOUND, Location=server.start_page)
        elif self.path in server.answers:
            self._send(HTTPStatus.OK, json.dumps(server.answers[self.path]).encode(), "x.json")
        elif file := server.files.get(path):
            content = file.read_bytes()
            content = _WEB_FONTS.sub(b"", content) if file.suffix == ".html" else content
            self._send(HTTPStatus.OK, content, file.name)
        else:
            self._send(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are of no interest to the user."""

    def _send(self, status: HTTPStatus, body: bytes = b"", name: str = "", **headers: str) -> None:
        self.send_response(status)
        headers |= {
            "Content-Type": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": _POLICY,
            "Cache-Control": "no-store",
        }
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body)
