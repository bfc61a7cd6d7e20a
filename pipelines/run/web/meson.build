run_sources += files('access.cpp', 'camera_routes.cpp', 'client.cpp', 'history_routes.cpp', 'http_server.cpp',
  'messages.cpp', 'recording_routes.cpp', 'route.cpp', 'status_routes.cpp', 'web.cpp')
