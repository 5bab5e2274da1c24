site_name: rlinterp
site_description: Open up any recurrent RL agent
site_dir: build/manual
use_directory_urls: false
theme:
  name: material
  font: false
  palette: {primary: blue}
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            members_order: source
nav:
  - index.md
  - Guide:
      - agents.md
      - hooks.md
      - concepts.md
      - probes.md
      - edits.md
      - saes.md
      - circuits.md
      - tuning.md
      - reports.md
      - scale.md
      - plugins.md
  - Plugins:
      - sokoban.md
      - pacman.md
      - minigrid.md
      - crafter.md
      - overcooked.md
      - corridors.md
      - navigation.md
  - Reference:
      - formats.md
      - performance.md
      - architecture.md
      - api.md
