site_name: fairsect
site_description: Intersectional fairness audits under a meta-metric that you choose.
strict: true
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/live_signatures.py]
            docstring_options:
              returns_multiple_items: false
            filters: ["!^_"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - Tutorial:
      - tutorial.md
      - example-data.md
  - How-to guides:
      - audit.md
      - report.md
      - choose.md
      - uncertainty.md
      - estimate.md
      - like-for-like.md
      - scores.md
      - compare.md
      - gate.md
      - hiring.md
      - explain.md
      - train.md
      - alternatives.md
      - cut-offs.md
      - own-training.md
      - large-data.md
      - migrate.md
  - Reference:
      - glossary.md
      - definitions.md
      - cli.md
      - python.md
      - meta-metrics.md
      - policy.md
      - reading.md
      - audit-reference.md
      - json.md
      - withholding.md
      - uncertainty-reference.md
      - scores-reference.md
      - comparison-reference.md
      - hiring-reference.md
      - training-reference.md
  - Background:
      - method.md
      - benchmarks.md
      - reproduction.md
      - architecture.md
