site_name: vqakit
site_dir: build/site
use_directory_urls: false # so that the site also opens from disk
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another host
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_options: { warnings: false }
hooks:
  - scripts/site.py
