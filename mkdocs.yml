site_name: nearwise
site_description: Learn what "near" means from labels or pairs.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
            filters: ["!^_"]
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Quick start: index.md
  - Using it:
      - tables.md
      - choosing.md
      - weak-supervision.md
      - evaluation.md
      - plots.md
      - command.md
      - input-files.md
      - embeddings.md
      - serving.md
      - scale.md
      - metric-learn.md
  - Methods and their maths:
      - auto.md
      - sdml.md
      - graphical-lasso.md
      - ldm.md
      - classic.md
      - papers.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/accuracy.md
      - benchmarks/graphical-lasso.md
      - benchmarks/sdml.md
      - benchmarks/softmax.md
      - benchmarks/classic.md
      - benchmarks/embeddings.md
      - benchmarks/scale.md
      - benchmarks/command.md
  - Reference:
      - api.md
      - file-format.md
      - contributing.md
