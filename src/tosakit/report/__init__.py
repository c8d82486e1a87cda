"""What reports share: templates with escaping on, the parts of a page, and graph listings."""
