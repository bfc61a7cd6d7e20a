# Unlike the rest of `sluice run`, this goes through many rows, so it is optimised.
history_lib = static_library('sluice-history', 'answers.cpp', 'calendar.cpp', 'database.cpp', 'event.cpp',
  'history.cpp', 'search.cpp', 'store.cpp', dependencies: [core_dep, glib_dep, json_dep, dependency('sqlite3')])
