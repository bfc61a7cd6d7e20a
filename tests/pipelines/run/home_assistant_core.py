"""Home Assistant's core with only its MQTT integration. Run it with its Python: ... FOLDER BROKER_PORT

It answers each line on standard input with a line of JSON: its devices, and its entities with their states.
"""

import asyncio
import json
import logging
import sys
from unittest import mock

from homeassistant import bootstrap, config_entries, core, loader, setup
from homeassistant.components import image
from homeassistant.helpers import device_registry, entity_registry


async def start(folder, port):
    hass = core.HomeAssistant(folder)
    loader.async_setup(hass)
    hass.config.skip_pip = True
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    assert await bootstrap.async_load_base_functionality(hass)
    # Its web server would listen on every interface, and look for the machine's address.
    hass.http = mock.Mock()
    hass.config.components.update({"http", "file_upload"})
    assert await setup.async_setup_component(hass, "mqtt", {})
    await hass.async_start()
    if not hass.config_entries.async_entries("mqtt"):
        form = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        others = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
        answers = {"broker": "127.0.0.1", "port": port, "other_settings": others}
        result = await hass.config_entries.flow.async_configure(form["flow_id"], answers)
        assert result["type"] == "create_entry", result
    return hass


async def report(hass):
    (entry,) = hass.config_entries.async_entries("mqtt")
    devices = device_registry.async_entries_for_config_entry(device_registry.async_get(hass), entry.entry_id)
    names = {device.id: device.name for device in devices}
    entities = []
    for entity in list(entity_registry.async_get(hass).entities.values()):
        if not (state := hass.states.get(entity.entity_id)):
            continue
        shown = {"device": names.get(entity.device_id), "name": entity.original_name, "state": state.state}
        shown |= {"id": entity.entity_id, "attributes": dict(state.attributes)}
        if entity.domain == "image" and state.state not in ("unknown", "unavailable"):
            picture = await image.async_get_image(hass, entity.entity_id)
            shown |= {"state": "picture", "type": picture.content_type, "bytes": picture.content.hex()}
        entities.append(shown)
    return {"devices": sorted(names.values()), "entities": entities}


async def main():
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    hass = await start(sys.argv[1], int(sys.argv[2]))
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await report(hass)), flush=True)
    await hass.async_stop()


asyncio.run(main())
