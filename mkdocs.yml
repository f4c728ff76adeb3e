site_name: svdd
site_description: Exact, fast Support Vector Data Description and kernel SVMs for scikit-learn
theme:
  name: material
  font: false
  features: [content.code.copy]
nav:
  - Which estimator: index.md
  - Using SVDD: svdd.md
  - Classifying: classifier.md
  - Monitoring: monitoring.md
  - Time series: series.md
  - Upkeep: upkeep.md
  - Reading logs: reading.md
  - Large data: large-data.md
  - Switching: switching.md
  - Deploying: deploying.md
  - Maths: maths.md
  - Performance: performance.md
  - API: api.md
validation:
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: false
            show_source: false
