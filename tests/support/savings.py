"""The ways in which people save and copy a text: each a function from it to the file's bytes."""

import json
import re


def numbered(text, form):
    return "".join(form.format(*pair) for pair in enumerate(text.splitlines(), 1))


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: f"// a comment\n{text}".replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-no-bom": lambda text: text.encode("utf-16-be"),
    "comments": lambda text: f"/* TOSA\n{{ */\n{text}".replace(",\n", ", // so\n").encode(),
    "trailing-commas": lambda text: re.sub(r"([^\[{\s])(\n *[\]}])", r"\1,\2", text).encode(),
    "bare-keys": lambda text: re.sub(r'"(\w+)":', r"\1:", text).encode(),
    "one-line": lambda text: json.dumps(json.loads(text)).encode(),
    "no-break-spaces": lambda text: text.replace("  ", "\xa0 ").encode(),
}
COPIED = {
    "path-on-top": lambda text: f"operators/add/test.json\n\n{text}",
    "title-with-tosa": lambda text: f"The TOSA graph: a test (revision 1a2b)\n{text}",
    "number-column": lambda text: "test.json\n\n" + numbered(text, "{}\n") + text,
    "markdown-fence": lambda text: f"```json\n{text}\n```\n",
    "glued-numbers": lambda text: numbered(text, "{}{}\n"),
    "glued-with-title": lambda text: "xref: /a/b.json (revision 1)\n" + numbered(text, "{}{}\n"),
    "aligned-numbers": lambda text: numbered(text, "{:>6}\t{}\n"),
    "numbers-and-colons": lambda text: numbered(text, "{}: {}\n"),
    "numbers-between-lines": lambda text: numbered(text, "{}\n{}\n"),
}
FORMS = SAVED | {name: lambda text, copy=copy: copy(text).encode() for name, copy in COPIED.items()}
JSON_ONLY = ("trailing-commas", "bare-keys", "one-line")
