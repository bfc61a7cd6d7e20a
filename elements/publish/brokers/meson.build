broker_sources = files('background.cpp', 'broker.cpp', 'outbox.cpp', 'outbox_disk.cpp', 'salvage.cpp',
  'spool.cpp', 'spool_files.cpp', 'spool_folder.cpp', 'spool_keeper.cpp', 'webhook.cpp')
client_sources = {
  'kafka': files('kafka.cpp'),
  'mqtt': files('mqtt.cpp', 'mqtt_refusals.cpp', 'mqtt_retained.cpp', 'mqtt_session.cpp'),
}
broker_deps = [core_dep, login_dep, glib_dep, dependency('libcurl', version: '>=7.85'), dependency('sqlite3'),
  dependency('threads')]
broker_args = []
foreach name, library : {'kafka': ['rdkafka', '>=2.0'], 'mqtt': ['libmosquitto', '>=2.0']}
  client = dependency(library[0], version: library[1], required: get_option(name), include_type: 'system')
  broker_args += '-DSLUICE_WITH_@0@=@1@'.format(name.to_upper(), client.found().to_int())
  if client.found()
    broker_sources += client_sources[name]
    broker_deps += client
  endif
endforeach

brokers_lib = static_library('sluice-brokers', broker_sources, cpp_args: broker_args, dependencies: broker_deps,
  pic: true)
brokers_dep = declare_dependency(link_with: brokers_lib)
