# The brokers' clients use this too, without GStreamer.
glib_dep = dependency('glib-2.0', version: '>=2.72', include_type: 'system')
login_dep = declare_dependency(link_with: static_library('sluice-login', 'login.cpp',
  dependencies: [core_dep, glib_dep], pic: true))

element_base_lib = static_library('sluice-element-base',
  'async_element.cpp', 'async_negotiation.cpp', 'async_output.cpp',
  'cuda_memory.cpp', 'element.cpp', 'element_properties.cpp', 'element_type.cpp', 'filler.cpp',
  'memory_kinds.cpp', 'messages.cpp', 'model_download.cpp', 'video.cpp', 'video_inference.cpp',
  'async_settings.cpp', 'geometry_watch.cpp', 'audio_feed.cpp', 'audio_endings.cpp', 'stock_video.cpp',
  'text_pad.cpp',
  dependencies: [core_dep, devices_dep, meta_dep, pictures_dep,
    dependency('gstreamer-audio-1.0', include_type: 'system')],
  cpp_pch: standard_headers, pic: true)
element_base_dep = declare_dependency(link_with: element_base_lib,
  dependencies: [core_dep, devices_dep, meta_dep])
