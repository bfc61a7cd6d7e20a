core_private_deps += [json_dep, dependency('tomlplusplus')]
subdir('results')
subdir('descriptions')
subdir('decoders')
subdir('video')
subdir('audio')
subdir('changes')
subdir('tracking')
subdir('records')
