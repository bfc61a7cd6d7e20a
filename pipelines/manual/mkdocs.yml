# build_site.py adds the folders, and the navigation from docs/README.md.
site_name: Sluice
use_directory_urls: false
extra_css: [site.css]
theme:
  name: material
  font: false  # it would be fetched from another host
  features: [navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, show_root_full_path: false, merge_init_into_class: true,
                    show_signature_annotations: true, separate_signature: true, members_order: source,
                    show_if_no_docstring: true, filters: ['!^_']}
