site_name: tagjax
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
validation:
  links:
    not_found: info  # pages link to files outside docs/; tests/test_docs.py checks every link
