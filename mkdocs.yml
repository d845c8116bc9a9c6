site_name: Loadstone
site_description: Latent factor models of genomic profiles
strict: true
use_directory_urls: false  # so that the built pages open from a folder

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  navigation_depth: 2

extra_css: [style.css]

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!^announced$"]
            force_inspection: true  # `analyze` and the figures get their docstrings when they are imported
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - choosing.md
  - report.md
  - glossary.md
  - Recipes:
      - recipes/bulk-rna-seq.md
      - recipes/hidden-covariates.md
      - recipes/eqtl.md
      - recipes/from-r.md
      - recipes/methylation.md
      - recipes/proteomics.md
      - recipes/several-omics.md
      - recipes/single-cells.md
      - recipes/new-cohort.md
      - recipes/short-lists.md
      - large-data.md
      - migrating.md
  - Reference:
      - cli.md
      - api.md
      - formats.md
      - outputs.md
  - Internals:
      - internals/reading.md
      - internals/preprocessing.md
      - internals/model.md
      - internals/gaps.md
      - internals/penalties.md
      - internals/views.md
      - internals/checks.md
      - internals/links.md
      - internals/cells.md
      - internals/protection.md
      - internals/large-data.md
      - internals/saving.md
      - architecture.md
  - Benchmarks:
      - How they are run: benchmarks.md
      - benchmarks/whole-run.md
      - benchmarks/fit.md
      - benchmarks/checks.md
      - benchmarks/gaps.md
      - benchmarks/views.md
      - benchmarks/hidden-covariates.md
      - benchmarks/cells.md
      - benchmarks/truth.md
