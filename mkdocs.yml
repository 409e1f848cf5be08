site_name: Slicewave
site_description: Network slice placement, IP-over-optical planning and dynamic routing, with verified results.
site_dir: build/site
strict: true
use_directory_urls: false  # links then also work from disk; search needs a server, such as `mkdocs serve`
extra_css:
  - site.css
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/mkdocs_hooks.py
watch:
  - README.md
  - CHANGELOG.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # use the system's fonts, so that no page loads from another host
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
  palette:
    primary: indigo

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: index.md
  - Concepts: concepts.md
  - Tutorials:
      - Place slices: tutorial-placement.md
      - Plan an optical backbone: tutorial-grooming.md
  - Guides:
      - Slice placement: placement.md
      - Slices on lightpaths: multilayer.md
      - Offline placement: offline.md
      - Grooming and capacity planning: grooming.md
      - Protection and failure analysis: protection.md
      - Lower bounds: bounds.md
      - Service rules: service-rules.md
      - Signal quality: physical.md
      - Building a plan: building.md
      - Work orders and the IP layer: work-orders.md
      - Dynamic routing: routing.md
      - Defragmentation: defragmentation.md
      - Solvers: solvers.md
      - Scenarios: scenarios.md
      - Studies and reports: studies.md
      - Learning agents: agents.md
      - Gymnasium environments: environments.md
      - The controller: controller.md
      - The live page: live-page.md
      - Drains, pre-emption and network changes: operations.md
      - T-API and OpenROADM: tapi.md
  - Reference:
      - File formats: files.md
      - Command line: commands.md
      - Python overview: python.md
      - Python API: api.md
      - Glossary: glossary.md
      - Benchmarks: benchmarks.md
      - Changelog: changelog.md
  - Research:
      - DQMC method: dqmc.md
      - DQMC reproduction: research/dqmc-reproduction.md
      - ADMIRE+ method: admire.md
      - ADMIRE+ reproduction: research/admire-reproduction.md
  - Development: development.md
