# `make docs` builds the manual into build/site. It loads nothing from another host.
site_name: oodsweep
site_dir: build/site
use_directory_urls: false  # So that the pages also open straight from the disk.
strict: true
exclude_docs: /results/data/  # Where results.md has you link your own copies of the data.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would come from a CDN. Pygments colours the code during the build.
  navigation_depth: 2
extra_css: [docs/site/extra.css]
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

markdown_extensions:
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # As on a Git host.
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_"]

nav:
  - Home: README.md
  - Tutorials:
      - docs/your-own-data.md
      - docs/how-many-labels.md
      - docs/which-method-holds-up.md
      - docs/extending.md
      - docs/example/README.md
  - Writing a study:
      - docs/study-file.md
      - docs/data.md
      - docs/tasks.md
      - docs/methods.md
      - docs/detectors.md
      - docs/search.md
      - docs/robustness.md
  - Running it:
      - docs/resuming.md
      - docs/cluster.md
      - docs/sharding.md
      - docs/python-api.md
  - Reading the results:
      - docs/report.md
      - docs/statistics.md
      - docs/detection-report.md
      - docs/paper.md
      - docs/mlflow.md
  - Deploying:
      - docs/export.md
      - docs/traffic.md
      - docs/formats.md
  - Reference:
      - docs/api.md
      - docs/glossary.md
      - docs/results.md
      - docs/performance.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - docs/architecture.md
