site_name: Klados
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Which method?: methods.md
  - Guides:
      - A survey typology: guides/survey.md
      - A vegetation table: guides/vegetation.md
      - Maps: guides/maps.md
      - Customers and texts: guides/customers.md
      - Gene expression: guides/genes.md
  - Methods:
      - Natural breaks: breaks.md
      - Dissimilarities: dissimilarities.md
      - Hierarchical clustering: hierarchies.md
      - Exploring a tree: explorer.md
      - Clusters of any shape: density.md
      - Branch support: support.md
      - k-modes and k-prototypes: modes.md
      - k-medoids: medoids.md
      - Mixtures: mixtures.md
      - Constraints: constraints.md
      - Ordination: ordination.md
      - How many clusters?: choosing.md
      - Explaining clusters: explaining.md
      - Typing tools: typing-tool.md
      - Plots: plots.md
      - Names and reports: reports.md
  - Use:
      - Tables and columns: tables.md
      - Reading and writing files: files.md
      - Command line: command-line.md
      - Saved models: saving.md
      - Switching to Klados: switching.md
      - Dask: dask.md
  - API:
      - Overview: api/index.md
      - Types: api/types.md
      - Reading and loading: api/files.md
      - Partition: api/partition.md
      - Natural breaks: api/breaks.md
      - Dissimilarities: api/dissimilarities.md
      - Hierarchical clustering: api/hierarchies.md
      - Approximate Ward clustering: api/approximate.md
      - k-modes and k-prototypes: api/modes.md
      - k-medoids: api/medoids.md
      - Mixtures: api/mixtures.md
      - Sequence segmentation: api/segmentation.md
      - Ordination: api/ordination.md
      - Profiles and validation: api/evaluation.md
      - Plots: api/plots.md
      - scikit-learn and SciPy: api/estimators.md
      - Errors and progress: api/errors.md
  - Reference:
      - Glossary: glossary.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
