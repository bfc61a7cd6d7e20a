# Linked into libsluice, which the plugin (elements/loader) only points to.
elements_lib = static_library('sluice-elements', 'plugin.cpp', element_sources, cpp_pch: standard_headers,
  dependencies: element_deps, pic: true)
# A program that links the core itself, as the command does, links this too and calls
# sluice_register_elements(nullptr): loading the plugin would give it a second core.
elements_dep = declare_dependency(link_with: elements_lib, dependencies: element_base_dep)
