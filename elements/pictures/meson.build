pictures_dep = declare_dependency(dependencies: core_dep,
  link_with: static_library('sluice-pictures', 'picture_file.cpp', 'picture_syntax.cpp',
    dependencies: [core_dep, pixbuf_dep], pic: true))
