site_name: tosakit
use_directory_urls: false  # so that the built site also opens from a folder

theme:
  name: mkdocs
  highlightjs: false  # it would be loaded from another host

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            line_length: 100
            members: false  # a class has more than is public, so api.md lists them
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Tutorial: index.md
  - How to:
      - Run a data set: how-to/data-sets.md
      - Run language and speech models: how-to/language-models.md
      - Find a mismatch: how-to/mismatches.md
      - Compare two graphs: how-to/comparing.md
      - Run a suite: how-to/conformance.md
      - Generate, fuzz and shrink: how-to/generating.md
      - Write vectors: how-to/vectors.md
      - Build a graph: how-to/building.md
      - View a graph: how-to/viewing.md
      - Switch from Arm's model: how-to/switching.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/api.md
      - reference/files.md
      - reference/versions.md
      - reference/tflite.md
      - reference/onnx.md
      - reference/onnx-operators.md
      - reference/mlir.md
      - reference/executorch.md
      - reference/operators.md
      - reference/rules.md
      - reference/accuracy.md
      - reference/kernels.md
  - Project:
      - performance.md
      - testing.md
      - architecture.md
      - contributing.md
