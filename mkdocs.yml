site_name: slatebandit
strict: true
theme:
  name: mkdocs
  highlightjs: false # it would come from another site
validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
markdown_extensions:
  - toc:
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
            members_order: source
nav:
  - Start: index.md
  - Library:
      - bandit.md
      - live.md
      - rules.md
      - context.md
      - policies.md
      - storage.md
  - Service:
      - service.md
      - ledger.md
      - dashboard.md
  - Logs and tables:
      - logs.md
      - evaluate.md
      - batch.md
      - migrating.md
      - replay.md
      - tables.md
  - Algorithms:
      - auto.md
      - guard.md
      - family.md
      - paper.md
      - variants.md
      - comband.md
      - classic.md
      - runner.md
      - geometry.md
  - Figures:
      - scoreboard.md
      - speed.md
  - reference.md
  - architecture.md
