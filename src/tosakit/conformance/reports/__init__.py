"""Reports of a run: JUnit XML, JSON and an HTML page."""
