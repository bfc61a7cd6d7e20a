run_sources += files('archive.cpp', 'catalogue.cpp', 'clip_recorder.cpp', 'clip_source.cpp', 'clip_writer.cpp',
  'conversion.cpp', 'encoder.cpp', 'folder.cpp', 'mp4_boxes.cpp', 'mp4_muxer.cpp', 'names.cpp', 'old_events.cpp',
  'push_pipeline.cpp', 'recorder.cpp', 'snapshot.cpp', 'sound_source.cpp')
