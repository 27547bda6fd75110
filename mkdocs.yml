site_name: widemargin
theme:
  name: mkdocs # it wraps the cells of wide tables
  navigation_depth: 3
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            force_inspection: true # the estimators' docstrings are put together at import
            filters: ["!^_"]
            heading_level: 3
            inherited_members: [fit, partial_fit, predict, decision_function, predict_proba]
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start:
      - index.md
      - choosing.md
      - compatibility.md
  - Models:
      - kernel-models.md
      - linear.md
      - tuning.md
      - structured.md
      - scaling-out.md
  - Files:
      - command-line.md
      - tables.md
      - model-files.md
  - Insight:
      - guide.md
      - insight.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/kernel.md
      - benchmarks/linear.md
      - benchmarks/tuning.md
      - benchmarks/command-line.md
      - benchmarks/insight.md
      - benchmarks/structured.md
      - benchmarks/scaling-out.md
  - Reference:
      - api.md
      - architecture.md
