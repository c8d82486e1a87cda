"""The one representation of a graph of any version. It knows nothing of files."""
