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
  - Start:
      - index.md
      - tables.md
  - Jobs:
      - similar-rows.md
      - predictions.md
      - reports.md
      - groups.md
      - text-and-pictures.md
      - embeddings.md
      - teaching.md
      - weak-supervision.md
      - linking.md
      - deduplication.md
      - http.md
      - serving.md
      - scale.md
      - metric-learn.md
  - Methods:
      - choosing.md
      - evaluation.md
      - auto.md
      - sdml.md
      - graphical-lasso.md
      - ldm.md
      - classic.md
      - papers.md
  - Reference:
      - command.md
      - input-files.md
      - file-format.md
      - plots.md
      - api.md
      - contributing.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/accuracy.md
      - benchmarks/search.md
      - benchmarks/predictions.md
      - benchmarks/groups.md
      - benchmarks/media.md
      - benchmarks/embeddings.md
      - benchmarks/teaching.md
      - benchmarks/linking.md
      - benchmarks/deduplication.md
      - benchmarks/scale.md
      - benchmarks/command.md
      - benchmarks/server.md
      - benchmarks/sdml.md
      - benchmarks/graphical-lasso.md
      - benchmarks/softmax.md
      - benchmarks/classic.md
