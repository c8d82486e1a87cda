"""The public names. Removing one breaks users' programs."""

import tosakit


def test_each_public_name_is_there():
    assert dir(tosakit) == [
        *("Diagnostic", "Graph", "InvalidGraphError", "Session", "TosaError", "UnpredictableError"),
        *(
            "UnusableError",
            "Verdict",
            "assert_conforms",
            "check",
            "compat",
            "load",
            "save",
            "verify",
        ),
    ]
    assert [getattr(tosakit, name).__name__.rpartition(".")[2] for name in dir(tosakit)] == dir(
        tosakit
    )
    assert not hasattr(tosakit, "Builder")
