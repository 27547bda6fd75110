site_name: widemargin
theme: readthedocs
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
            inherited_members: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - choosing.md
  - compatibility.md
  - kernel-models.md
  - linear.md
  - tuning.md
  - command-line.md
  - tables.md
  - model-files.md
  - guide.md
  - insight.md
  - structured.md
  - scaling-out.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/kernel.md
      - benchmarks/linear.md
      - benchmarks/tuning.md
      - benchmarks/command-line.md
      - benchmarks/insight.md
      - benchmarks/structured.md
      - benchmarks/scaling-out.md
  - api.md
  - architecture.md
