page_files = ['activity.js', 'address_field.js', 'api.js', 'camera_facts.js', 'camera_view.js', 'canvas.js',
  'chart.js', 'clip_video.js', 'counts.css', 'counts_view.js', 'dom.js', 'editor.css', 'editor_view.js',
  'event_item.js', 'event_text.js', 'events.css', 'file_changes.js', 'filters.js', 'icon.svg', 'index.html',
  'live_view.js', 'main.js', 'periods.js', 'player.js', 'screen.js', 'search_view.js', 'settings_view.js',
  'shape_drawing.js', 'shape_form.js', 'shapes.js', 'site_time.js', 'status.js', 'style.css']
