drawing_dep = declare_dependency(dependencies: [core_dep, opencv_dep],
  link_with: static_library('sluice-drawing', 'annotate.cpp', 'canvas.cpp', 'pen.cpp', 'placement.cpp', 'redactor.cpp',
    'reference_frame.cpp', 'skeleton.cpp', 'trails.cpp', 'typesetter.cpp',
    dependencies: [core_dep, opencv_dep, pango_dep], pic: true))
