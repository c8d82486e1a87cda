"""The source locations that producers record for operators, made short enough to read."""

import json
import re

_LONGEST = 300
_FRAME = re.compile(r'File "([^"]*)", line (\d+)')
_INSTALLED = re.compile(r".*(?:site|dist)-packages[/\\]")


def brief(location: str) -> str:
    """ExecuTorch's 2 kB of JSON becomes `features.3 (Conv2d), model.py:27`."""
    text = _from_executorch(location) or location
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _from_executorch(location: str) -> str | None:
    try:
        event = json.loads(location) if location.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    match event:
        case {"aten_info": {"node_name": str(node)}, "torch_info": dict(torch)}:
            module, line = _module(torch.get("nn_module_stack")), _line(torch.get("stack_trace"))
            return ", ".join(filter(None, (module or node, line)))
    return None


def _module(stack: object) -> str | None:
    match list(stack.values()) if isinstance(stack, dict) else None:
        case [*_, [str(path), str(kind)]]:
            name = kind.rpartition(".")[2]
            return f"{path} ({name})" if path else name
    return None


def _line(trace: object) -> str | None:
    """The innermost frame of the user's own code, or else of a library that is not the compiler."""
    frames = _FRAME.findall("\n".join(map(str, trace))) if isinstance(trace, list) else []
    if not frames:
        return None
    path, line = min(reversed(frames), key=lambda frame: _remoteness(frame[0]))
    return f"{path[found.end() :] if (found := _INSTALLED.match(path)) else path}:{line}"


def _remoteness(path: str) -> tuple[bool, bool, bool]:
    folders = re.split(r"[/\\]", path)
    is_pass = "executorch" in folders and bool({"_passes", "exir", "transforms"} & set(folders))
    return is_pass, "torch" in folders, bool(_INSTALLED.match(path))
