"""ExecuTorch's program files, as plain data."""
