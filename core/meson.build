fmt_dep = dependency('fmt')
json_dep = dependency('nlohmann_json')
hwy_dep = declare_dependency(dependencies: dependency('libhwy'),
  compile_args: '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)')

# With configure_file, turns a text file into a string literal that C++ can include.
text_literal = files('base/text_literal.in')

core_sources = []
core_private_deps = []
foreach part : ['base', 'graph', 'frame', 'import', 'program', 'compiler', 'runtime', 'media']
  subdir(part)
endforeach

standard_headers = meson.current_source_dir() / 'base/pch/standard.hpp'
core_lib = static_library('sluice-core', core_sources, cpp_pch: standard_headers,
  include_directories: root_include, dependencies: [fmt_dep, core_private_deps], pic: true)
core_dep = declare_dependency(link_with: core_lib, include_directories: root_include,
  dependencies: [fmt_dep, dependency('threads')])
