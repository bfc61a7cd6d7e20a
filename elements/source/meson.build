element_sources += files('access.cpp', 'address.cpp', 'feed.cpp', 'hardware_decoding.cpp', 'nal_units.cpp', 'packet_skipper.cpp',
  'plumbing.cpp', 'rtsp_login.cpp', 'rtsp_percent.cpp', 'source.cpp')
foreach name : ['gstreamer-app-1.0', 'gstreamer-rtsp-1.0', 'gstreamer-sdp-1.0', 'gio-2.0']
  element_deps += dependency(name, include_type: 'system')
endforeach
subdir('file')
subdir('live')
