element_sources += files('containers.cpp', 'display_matrix.cpp', 'file_bytes.cpp', 'file_feed.cpp', 'final_error.cpp',
  'picture.cpp', 'picture_decoder.cpp', 'picture_syntax.cpp', 'playback.cpp', 'program_stream.cpp',
  'truncation.cpp', 'upright.cpp')
element_deps += dependency('gdk-pixbuf-2.0', include_type: 'system')
