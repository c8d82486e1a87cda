"""The command line: a thin module per command, each importing its work only when it runs."""
