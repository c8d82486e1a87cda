"""What the importers of other formats share. Each supplies an `Importer`; this makes a Model."""
