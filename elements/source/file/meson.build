element_sources += files('containers.cpp', 'display_matrix.cpp', 'file_bytes.cpp', 'file_feed.cpp', 'final_error.cpp',
  'mp4_faults.cpp', 'picture_decoder.cpp', 'playback.cpp', 'program_stream.cpp', 'truncation.cpp', 'upright.cpp')
