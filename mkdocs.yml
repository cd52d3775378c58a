site_name: nearwise
site_description: Learn what "near" means from labels or pairs.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.integrate]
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
            inherited_members: true
            members_order: source
            filters: ["!^_"]
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
hooks: [docs/api.py]
exclude_docs: |
  *.py
  __pycache__/
nav:
  - index.md
  - Guides:
      - guides/similar-rows.md
      - guides/predictions.md
      - guides/deduplication.md
      - guides/linking.md
      - guides/groups.md
      - guides/http.md
      - guides/evaluation.md
      - guides/teaching.md
      - guides/weak-supervision.md
      - guides/text-and-pictures.md
      - guides/embeddings.md
      - guides/exports.md
      - guides/scale.md
      - guides/metric-learn.md
  - Methods:
      - methods/choosing.md
      - methods/auto.md
      - methods/sdml.md
      - methods/ldm.md
      - methods/classic.md
      - methods/graphical-lasso.md
      - methods/predictors.md
      - methods/linking.md
      - methods/clustering.md
      - methods/papers.md
  - Reference:
      - reference/command.md
      - reference/input-files.md
      - reference/tables.md
      - reference/filters.md
      - reference/scores.md
      - reference/reports.md
      - reference/plots.md
      - reference/http.md
      - reference/file-format.md
      - api.md
      - docstrings.md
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
      - benchmarks/linking-scale.md
      - benchmarks/deduplication.md
      - benchmarks/scale.md
      - benchmarks/command.md
      - benchmarks/server.md
      - benchmarks/second-core.md
      - benchmarks/sdml.md
      - benchmarks/graphical-lasso.md
      - benchmarks/softmax.md
      - benchmarks/classic.md
