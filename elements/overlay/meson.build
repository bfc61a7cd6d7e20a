element_sources += files('annotate.cpp', 'canvas.cpp', 'overlay.cpp', 'pen.cpp', 'placement.cpp', 'redactor.cpp',
  'reference_frame.cpp', 'skeleton.cpp', 'trails.cpp', 'typesetter.cpp')
element_deps += dependency('pangocairo', include_type: 'system')
